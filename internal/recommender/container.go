package recommender

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	day = 24 * time.Hour
	// clockStep is how far back a node's time must go to be a clock that was set, and
	// not an old answer from another replica of the metrics server.
	clockStep = time.Hour
)

// A container is what is known of one container of a VPA, over all its pods.
type container struct {
	checkpoint.State
	// pods are by name, since metrics have no UID.
	pods map[string]*mark
	// restored stands in for the marks of the process that wrote the State.
	restored struct{ sample, kill time.Time }
	// lastSeen is when a running pod last had the container.
	lastSeen time.Time
	tally    tally

	// revision is that of the checkpoint, or empty if none is known.
	revision string
	// unsavedSince is zero while the checkpoint has all of the State, or is being given it.
	unsavedSince time.Time
	// savingSince is what unsavedSince was, for as long as that write is under way.
	savingSince time.Time
	// readOnly says that the checkpoint is of a newer version.
	readOnly bool
}

// A mark says what has been counted of the container in one pod.
type mark struct {
	sample, kill time.Time
	seen         time.Time
	// peak is the most memory in the last day or so.
	peak   int64
	peakAt time.Time
	// killedSize and killedLimit are those of the container at its last kill.
	killedSize, killedLimit int64
}

// restore carries on from a checkpoint, as far as it can be used.
func (c *container) restore(found checkpoint.Checkpoint, target cluster.Ref) {
	c.revision = cmp.Or(found.Revision, c.revision)
	c.readOnly = c.readOnly || errors.Is(found.Problem, checkpoint.ErrNewer)
	if found.State != nil && (found.Target == "" || found.Target == target.String()) {
		c.State, c.pods = *found.State, nil
		c.restored.sample, c.restored.kill = c.LastSample, c.LastKill
	}
}

func (c *container) markOf(pod string, now time.Time) *mark {
	m := c.pods[pod]
	if m == nil {
		if c.pods == nil {
			c.pods = map[string]*mark{}
		}
		m = new(mark)
		c.pods[pod] = m
	}
	m.seen = now
	return m
}

// advance moves a pod's mark to at, and reports whether what happened then is news.
// Nodes' clocks differ, so restored is trusted only until the pod has a mark.
func advance(mark *time.Time, at, restored time.Time) bool {
	first := mark.IsZero()
	if !at.After(*mark) && mark.Sub(at) < clockStep {
		return false
	}
	*mark = at
	return !first || at.After(restored)
}

// addSample reports whether the sample was new.
func (c *container) addSample(m *mark, s sizing.Sample, held bool, now time.Time) bool {
	if s.Memory >= m.peak || now.Sub(m.peakAt) > day {
		m.peak, m.peakAt = max(s.Memory, 0), now
	}
	if !advance(&m.sample, s.At, c.restored.sample) {
		return false
	}
	c.LastSample = later(c.LastSample, s.At)
	// One node with its clock ahead must not age the history of all.
	s.At = earlier(s.At, now)
	learn(&c.State, s, held)
	c.touch(now)
	return true
}

func learn(state *checkpoint.State, s sizing.Sample, held bool) {
	if held {
		state.Model.AddHeld(s)
		return
	}
	state.Model.Add(s)
	if state.FirstSample.IsZero() {
		state.FirstSample = s.At
	}
}

// addKill returns the memory that the kill calls for, or zero if it is not news.
func (c *container) addKill(m *mark, kill *cluster.Kill, bump advice.Bump, now time.Time) int64 {
	previous := m.kill
	if !advance(&m.kill, kill.At, c.restored.kill) || now.Sub(kill.At) > day || bump.Off() {
		return 0
	}
	// A pod keeps its name when it is resized, and in a StatefulSet when it is replaced.
	if kill.Limit != m.killedLimit || kill.At.Sub(previous) > day {
		m.killedSize, m.killedLimit = 0, kill.Limit
	}
	m.killedSize = advice.SizeAtKill(kill.Request, kill.Limit, max(kill.Used, m.peak), m.killedSize)
	needed := bump.Needed(m.killedSize)
	c.Model.AddOOM(earlier(kill.At, now), needed)
	c.LastKill = later(c.LastKill, kill.At)
	c.touch(now)
	return needed
}

// adopt takes a model of the past in place of its own, if that has seen more.
func (c *container) adopt(past *checkpoint.State, now time.Time) {
	if !c.FirstSample.IsZero() && span(past) <= span(&c.State) {
		return
	}
	// No history has the memory that a killed container went without, but the lower bound
	// does. It is also harmless if LastKill is from a stock checkpoint, and there was none.
	if r, _ := c.Model.Recommend(); !c.LastKill.IsZero() {
		past.Model.AddOOM(earlier(c.LastKill, now), r.Lower.Memory)
	}
	c.Model, c.FirstSample = past.Model, past.FirstSample
	if !c.young() && !c.Outdated(now) {
		c.KeepUntil = time.Time{}
	}
	c.LastSample = later(c.LastSample, past.Model.Last())
	c.restored.sample = c.LastSample
	for _, m := range c.pods {
		m.sample = time.Time{}
	}
	c.touch(now)
}

// inherit takes note of figures that were published before this process. If its history
// is lost or out of date, they rest on more than the model's do.
func (c *container) inherit(now time.Time) {
	if c.Outdated(now) {
		c.KeepUntil = now.Add(day)
		c.touch(now)
	}
}

// keeping reports whether inherited figures still stand.
func (c *container) keeping() bool {
	return !c.KeepUntil.IsZero() && (c.young() || c.Model.Last().Before(c.KeepUntil))
}

// span returns the length of the history.
func span(state *checkpoint.State) time.Duration {
	if state.FirstSample.IsZero() {
		return 0
	}
	return state.Model.Last().Sub(state.FirstSample)
}

func (c *container) young() bool { return span(&c.State) < day }

func (c *container) absent() bool { return !c.AbsentSince.IsZero() }

// expired reports whether the container, and its checkpoint, should be forgotten.
func (c *container) expired(now time.Time) bool {
	return c.absent() && now.Sub(c.AbsentSince) > absentLifetime
}

// touch notes that the checkpoint is behind. A container without history needs none.
func (c *container) touch(now time.Time) {
	if c.unsavedSince.IsZero() && !c.readOnly && (c.revision != "" || !c.LastSample.IsZero() || !c.LastKill.IsZero()) {
		c.unsavedSince = now
	}
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
