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
	pods map[string]*podCursor
	// restored replaces the cursors of the process that wrote the State, which are not saved.
	restored struct{ sample, kill time.Time }
	// lastSeen is when a running pod last had the container.
	lastSeen   time.Time
	comparison comparison

	// revision is that of the checkpoint, or empty if none is known.
	revision string
	// unsavedSince is zero while the checkpoint has all of the State, or is being given it.
	unsavedSince time.Time
	// savingSince is what unsavedSince was, for as long as that write is under way.
	savingSince time.Time
	// readOnly says that the checkpoint is of a newer version.
	readOnly bool
}

// A podCursor says what has been counted of the container in one pod.
type podCursor struct {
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

func (c *container) cursorOf(pod string, now time.Time) *podCursor {
	cursor := c.pods[pod]
	if cursor == nil {
		if c.pods == nil {
			c.pods = map[string]*podCursor{}
		}
		cursor = new(podCursor)
		c.pods[pod] = cursor
	}
	cursor.seen = now
	return cursor
}

// advance moves a pod's cursor to at, and reports whether the sample or kill at that time is new.
// Nodes' clocks differ, so restored is trusted only until the pod has a cursor.
func advance(cursor *time.Time, at, restored time.Time) bool {
	first := cursor.IsZero()
	if !at.After(*cursor) && cursor.Sub(at) < clockStep {
		return false
	}
	*cursor = at
	return !first || at.After(restored)
}

// addSample reports whether the sample was new.
func (c *container) addSample(cursor *podCursor, s sizing.Sample, held bool, now time.Time) bool {
	if s.Memory >= cursor.peak || now.Sub(cursor.peakAt) > day {
		cursor.peak, cursor.peakAt = max(s.Memory, 0), now
	}
	if !advance(&cursor.sample, s.At, c.restored.sample) {
		return false
	}
	c.LastSample = later(c.LastSample, s.At)
	// One node with its clock ahead must not age the history of all.
	s.At = earlier(s.At, now)
	learn(&c.State, s, held)
	c.markUnsaved(now)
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

// addKill returns the memory that the kill calls for, or zero if it is not new.
func (c *container) addKill(cursor *podCursor, kill *cluster.Kill, bump advice.Bump, now time.Time) int64 {
	previous := cursor.kill
	if !advance(&cursor.kill, kill.At, c.restored.kill) || now.Sub(kill.At) > day || bump.Off() {
		return 0
	}
	// A pod keeps its name when it is resized, and in a StatefulSet when it is replaced.
	if kill.Limit != cursor.killedLimit || kill.At.Sub(previous) > day {
		cursor.killedSize, cursor.killedLimit = 0, kill.Limit
	}
	cursor.killedSize = advice.SizeAtKill(kill.Request, kill.Limit, max(kill.Used, cursor.peak), cursor.killedSize)
	needed := bump.Needed(cursor.killedSize)
	c.Model.AddOOM(earlier(kill.At, now), needed)
	c.LastKill = later(c.LastKill, kill.At)
	c.markUnsaved(now)
	return needed
}

// adopt replaces the model with one built from Prometheus, if that covers a longer time.
func (c *container) adopt(past *checkpoint.State, now time.Time) {
	if !c.FirstSample.IsZero() && span(past) <= span(&c.State) {
		return
	}
	past.Model.KeepKillsOf(&c.Model)
	c.Model, c.FirstSample = past.Model, past.FirstSample
	if !c.young() && !c.Outdated(now) {
		c.KeepUntil = time.Time{}
	}
	c.LastSample = later(c.LastSample, past.Model.Last())
	c.restored.sample = c.LastSample
	for _, cursor := range c.pods {
		cursor.sample = time.Time{}
	}
	c.markUnsaved(now)
}

// inherit keeps the figures that an earlier process published for a day, if the history is
// lost or out of date: they rest on more data than the model has.
func (c *container) inherit(now time.Time) {
	if c.Outdated(now) {
		c.KeepUntil = now.Add(day)
		c.markUnsaved(now)
	}
}

// keepsInherited reports whether inherited figures are still kept.
func (c *container) keepsInherited() bool {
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

// markUnsaved records that the checkpoint is behind. A container without history needs none.
func (c *container) markUnsaved(now time.Time) {
	if c.unsavedSince.IsZero() && !c.readOnly && (c.revision != "" || !c.LastSample.IsZero() || !c.LastKill.IsZero()) {
		c.unsavedSince = now
	}
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
