package recommender

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestSamplesCountOnce(t *testing.T) {
	c := new(container)
	for i, step := range []struct {
		pod     string
		at      time.Duration
		restart bool
		counts  bool
	}{
		{pod: "a", at: -time.Minute, counts: true},
		{pod: "a", at: -time.Minute},
		{pod: "b", at: -time.Minute, counts: true},
		{pod: "a", at: -2 * time.Minute}, // from another replica of the metrics server
		{pod: "a", at: -time.Minute, restart: true},
		{pod: "b", at: 0, counts: true},
		{pod: "skewed", at: 400 * day, counts: true},
		{pod: "a", at: 0, restart: true},          // It cannot be told from one that was counted,
		{pod: "a", at: time.Minute, counts: true}, // but the next can.
		{pod: "skewed", at: 400 * day},
		{pod: "skewed", at: time.Minute, counts: true}, // Its clock was set.
	} {
		if step.restart {
			state := c.State
			c = new(container)
			c.restore(checkpoint.Checkpoint{State: &state}, cluster.Ref{})
		}
		if counts := c.addSample(c.cursorOf(step.pod, now), sizing.Sample{At: now.Add(step.at), CPU: 1, Memory: 1}, false, now); counts != step.counts {
			t.Errorf("step %d: counted is %v", i, counts)
		}
		if c.Model.Last().After(now) {
			t.Fatalf("step %d: the model has run ahead, to %v", i, c.Model.Last())
		}
	}
}

func TestKillAfterOneFromTheFuture(t *testing.T) {
	s := newVPAState(new(cluster.VPA))
	s.container("app").restore(checkpoint.Checkpoint{State: &checkpoint.State{LastKill: now.Add(400 * day)}}, cluster.Ref{})
	pods := []*cluster.Pod{{Containers: []cluster.Container{{Name: "app"}}}}
	s.learnUsage(snapshot{now: now, pods: pods})
	pods[0].Containers[0].Kill = &cluster.Kill{At: now, Limit: 1 << 30}
	for _, want := range []int{1, 0} {
		if raises := s.learnKills(pods, advice.Settings{Bump: advice.Bump{Ratio: 2}}, now); len(raises) != want {
			t.Errorf("got %+v, want %d", raises, want)
		}
	}
}

func TestHistoryKeepsAKill(t *testing.T) {
	c, past := new(container), new(checkpoint.State)
	needed := c.addKill(c.cursorOf("a", now), &cluster.Kill{At: now, Request: 4 << 30}, advice.Bump{Ratio: 2}, now)
	for at := now.Add(-3 * day); at.Before(now); at = at.Add(time.Hour) {
		learn(past, sizing.Sample{At: at, CPU: 700, Memory: 1 << 30}, false)
	}
	c.adopt(past, now)
	if r, _ := c.Model.Recommend(); needed != 8<<30 || r.Target.Memory < needed || r.Target.CPU < 700 || c.young() {
		t.Errorf("after a kill that needed %d: %+v", needed, r)
	}
}

func TestHistoryInventsNoKill(t *testing.T) {
	c, past := new(container), new(checkpoint.State)
	prior := sizing.Prior{Memory: []sizing.Weighted{{Value: 1 << 30, Weight: 1}}, First: now.Add(-3 * time.Hour), Last: now, Samples: 180}
	stock := checkpoint.State{Model: *sizing.FromPrior(prior), FirstSample: prior.First, LastSample: now, LastKill: now}
	c.restore(checkpoint.Checkpoint{State: &stock}, cluster.Ref{})
	for at := now.Add(-3 * day); at.Before(now); at = at.Add(time.Hour) {
		learn(past, sizing.Sample{At: at, Memory: 1 << 30}, false)
	}
	want, _ := past.Model.Recommend()
	c.adopt(past, now)
	if got, _ := c.Model.Recommend(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestInheritedFiguresStandForADay(t *testing.T) {
	for name, test := range map[string]struct {
		lastSample time.Time // of two days, or zero for no history
		stands     time.Duration
	}{
		"no history":       {stands: day},
		"an old history":   {now.Add(-30 * day), day},
		"a recent history": {now.Add(-time.Hour), 0},
	} {
		c := new(container)
		if last := test.lastSample; !last.IsZero() {
			for at := last.Add(-2 * day); !at.After(last); at = at.Add(time.Hour) {
				learn(&c.State, sizing.Sample{At: at, CPU: 1, Memory: 1}, false)
			}
		}
		c.inherit(now)
		for at := now; at.Before(now.Add(2 * day)); at = at.Add(time.Hour) {
			learn(&c.State, sizing.Sample{At: at, CPU: 1, Memory: 1}, false)
			if want := at.Sub(now) < test.stands; c.keepsInherited() != want {
				t.Fatalf("with %s, keepsInherited is %v after %v", name, !want, at.Sub(now))
			}
			c.inherit(at) // A restart neither ends nor prolongs it.
		}
	}
}

// Its node runs out again and again, and each time the updater applies the raise to a
// pod of the same name, with a limit in proportion.
func TestKillsFarBelowTheLimitDoNotCompound(t *testing.T) {
	c, request := new(container), int64(256<<20)
	for i := range 5 {
		at := now.Add(time.Duration(i) * time.Hour)
		m := c.cursorOf("db-0", at)
		c.addSample(m, sizing.Sample{At: at, Memory: 100 << 20}, false, at)
		needed := c.addKill(m, &cluster.Kill{At: at, Request: request, Limit: 32 * request}, advice.Bump{Ratio: 1.25}, at)
		if needed != request*5/4 {
			t.Fatalf("kill %d raises %d to %d", i+1, request, needed)
		}
		request = needed
	}
}

func TestRemovedContainerExpires(t *testing.T) {
	s := newVPAState(new(cluster.VPA))
	running := func(at time.Time, containers ...cluster.Container) {
		s.learnUsage(snapshot{now: at, pods: []*cluster.Pod{{Containers: containers}}})
	}
	app, old := cluster.Container{Name: "app"}, cluster.Container{Name: "old"}
	running(now, app, old)
	running(now.Add(day), app)
	running(now.Add(2*day), app, old) // a rollback
	running(now.Add(3*day), app)
	s.learnUsage(snapshot{now: now.Add(4 * day)}) // scaled to zero
	if c := s.containers["old"]; c.expired(now.Add(9*day)) || !c.expired(now.Add(11*day)) || s.containers["app"].absent() {
		t.Errorf("old is absent since %v, and app since %v", c.AbsentSince, s.containers["app"].AbsentSince)
	}
}
