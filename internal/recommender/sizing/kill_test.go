package sizing_test

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// crash has a container of 1 GiB fill its memory and be killed, and given a fifth more each time.
func (r *run) crash(kills int) *run {
	for size := int64(gib); kills > 0; kills, size = kills-1, size*6/5 {
		r.feed(5*time.Minute, flat(100, size*9/10))
		r.AddOOM(r.at(), size*6/5)
	}
	return r
}

func TestARolledBackCrashLoopIsForgotten(t *testing.T) {
	normal := flat(100, 300*mib)
	before := new(run).feed(3*day, normal)
	want := before.target().Memory

	r := *before
	wantBetween(t, "the target in the loop", r.crash(30).target().Memory, 200*gib, 300*gib)
	pending := r
	for range 2 {
		got := r.feed(8*time.Hour, normal).advice()
		wantBetween(t, "the target after the rollback", got.Target.Memory, want, want*105/100)
		wantBetween(t, "the upper bound after the rollback", got.Upper.Memory, want, 2*want)
		r.crash(30) // The release is tried again.
	}

	if pending.EndCrashLoop(pending.at().Add(5*time.Hour)) || !pending.EndCrashLoop(pending.at().Add(6*time.Hour)) {
		t.Error("without samples, the loop should end six hours after the last kill")
	}
	wantBetween(t, "the target of pods that never ran", pending.target().Memory, want, want*105/100)
}

func TestACrashLoopThatWasRightIsKept(t *testing.T) {
	normal := flat(100, 300*mib)
	r := new(run).feed(3*day, normal).crash(9)
	needed, unseen := r.Needed(), *r
	r.feed(time.Minute, flat(100, needed*9/10))
	wantBetween(t, "the target once a sample has confirmed it", r.feed(7*day, normal).target().Memory, needed, needed*11/10)

	// No sample shows a peak at start-up, so the next pod is killed as well.
	wantBetween(t, "the target after the first loop", unseen.feed(7*time.Hour, normal).target().Memory, 300*mib, 400*mib)
	wantBetween(t, "the target after the second", unseen.crash(9).feed(7*day, normal).target().Memory, needed, needed)
}

func TestAWeeklyPeakKillsOnce(t *testing.T) {
	for _, lasts := range []time.Duration{5 * time.Minute, time.Hour, day} {
		r, kills := run{step: 5 * time.Minute}, 0
		limit := int64(8 * gib)
		for r.now < 10*7*day {
			usage := int64(1000 * mib)
			if since := r.now%(7*day) - 6*day; since >= 0 && since < lasts {
				usage = 4000 * mib
			}
			if usage > limit {
				kills++
			}
			for ; usage > limit; limit = r.target().Memory {
				r.AddOOM(r.at(), limit*6/5)
			}
			if r.feed(r.step, flat(100, usage)); r.now%time.Hour == 0 {
				limit = r.target().Memory
			}
		}
		if kills != 1 {
			t.Errorf("a peak of %v on ten Sundays killed on %d", lasts, kills)
		}
	}
}

func TestAHoldConfirmsAKill(t *testing.T) {
	r := settled().crash(9)
	r.AddHeld(sizing.Sample{At: r.at(), Memory: r.Needed()})
	if r.EndCrashLoop(r.at().Add(7 * time.Hour)) {
		t.Error("the demand was withdrawn, though it was used")
	}
}
