package sizing_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

const (
	day = 24 * time.Hour
	mib = 1 << 20
	gib = 1 << 30
)

var epoch = time.Date(2026, 3, 2, 9, 17, 0, 0, time.UTC)

// usage gives a container's usage at a time since the epoch.
type usage func(time.Duration) sizing.Resources

func flat(cpu, memory int64) usage {
	return func(time.Duration) sizing.Resources { return sizing.Resources{CPU: cpu, Memory: memory} }
}

// A run feeds a model, one pod and one sample a minute unless told otherwise.
type run struct {
	sizing.Model
	now  time.Duration
	step time.Duration
	pods int
	held bool
}

// settled has had a core and a GiB for as long as a model remembers.
func settled() *run { return new(run).feed(9*day, flat(1000, gib)) }

func (r *run) at() time.Time { return epoch.Add(r.now) }

func (r *run) feed(d time.Duration, u usage) *run {
	for end := r.now + d; r.now < end; r.now += max(r.step, time.Minute) {
		s := sizing.Sample{At: r.at(), CPU: u(r.now).CPU, Memory: u(r.now).Memory}
		for range max(r.pods, 1) {
			if r.held {
				r.AddHeld(s)
			} else {
				r.Add(s)
			}
		}
	}
	return r
}

func (r *run) advice() sizing.Recommendation {
	advice, _ := r.Recommend()
	return advice
}

func (r *run) target() sizing.Resources { return r.advice().Target }

func (r *run) inPlace() sizing.Recommendation {
	advice, _ := r.RecommendInPlace()
	return advice
}

// nightly has an hour at 3 cores in each day.
func nightly(at time.Duration) sizing.Resources {
	if at%day/time.Hour == 15 {
		return sizing.Resources{CPU: 3000, Memory: gib}
	}
	return sizing.Resources{CPU: 200, Memory: gib}
}

func wantBetween(t *testing.T, what string, got, low, high int64) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s is %d, want %d to %d", what, got, low, high)
	}
}

func atMost(a, b sizing.Resources) bool { return a.CPU <= b.CPU && a.Memory <= b.Memory }

// admits reports whether the stock updater would find the request within the bounds.
func admits(r sizing.Recommendation, request sizing.Resources) bool {
	return atMost(r.Lower, request) && atMost(request, r.Upper)
}
