package prober

import (
	"context"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

const (
	// inspectTimeout is all the time that a new leader spends learning of an
	// earlier hold before it acts on its own verdict.
	inspectTimeout = time.Second
	// cleanUpInterval is how often a healthy tenant's dependents are read, if no watch fires.
	cleanUpInterval = 5 * time.Minute
)

// goal is what is being done to a tenant's dependents.
type goal int

const (
	goalNone goal = iota
	goalInspect
	goalScaleDown
	goalKeep
	goalGiveWay
	goalRestore
	goalCleanUp
)

// actuator works on one goal at a time for a tenant's dependents, in the background.
type actuator struct {
	set *dependent.Set
	// gaveWay is called when a hold that gives way has restored what it may.
	gaveWay func()
	// finished yields when the goal is reached. The receiver must call finish.
	finished chan dependent.Inspection

	goal  goal
	since time.Time // of the hold that the goal serves
	stop  func()
	tasks sync.WaitGroup

	inspected    bool // since this replica became the leader
	needsRestore bool // there has been a hold, and no restore has finished since
}

func newActuator(set *dependent.Set, gaveWay func()) *actuator {
	return &actuator{set: set, gaveWay: gaveWay, finished: make(chan dependent.Inspection), stop: func() {}}
}

// next returns the goal that a verdict calls for.
func (a *actuator) next(v hold.Verdict, acting bool) goal {
	switch {
	case !acting:
		a.inspected, a.needsRestore = false, false
		return goalNone
	case !a.inspected:
		return goalInspect
	}
	a.needsRestore = a.needsRestore || v.Held()

	switch {
	case v.Planned: // an override needs no evidence
		return goalScaleDown
	case v.Released && a.needsRestore:
		return goalRestore
	case v.Released:
		return goalCleanUp
	case v.Phase == hold.Recovering, v.Phase.Held() && v.Blind:
		// The evidence justifies neither a new scale-down nor the end of this one.
		if a.goal == goalScaleDown {
			return goalScaleDown
		}
		return goalKeep
	case v.Blind, v.Phase == hold.Unknown:
		return goalNone
	case v.Phase == hold.GaveWay:
		return goalGiveWay
	case v.Phase.Held():
		return goalScaleDown
	case a.needsRestore:
		return goalRestore
	default:
		return goalCleanUp
	}
}

// start cancels the pending steps of another goal, and starts on g.
func (a *actuator) start(ctx context.Context, g goal, v hold.Verdict, grace time.Duration) {
	if g == goalNone && !a.inspected { // A standby has no use for the dependents.
		defer a.set.Unwatch()
	}
	if g == a.goal && (g == goalInspect || v.Since.Equal(a.since)) {
		return
	}
	a.stop()
	a.goal, a.since = g, v.Since
	// A controller manager that starts gives every node a whole grace.
	hold := dependent.Hold{Since: v.Since, Deadline: v.ScaleDownBy, Recheck: max(grace, v.Renewal) / 2, Grace: grace}

	a.stop = goStoppable(ctx, &a.tasks, func(ctx context.Context) {
		var inspection dependent.Inspection
		switch g {
		case goalNone:
			return
		case goalInspect:
			bounded, cancel := context.WithTimeout(ctx, inspectTimeout)
			defer cancel()
			inspection = a.set.Inspect(bounded)
		case goalScaleDown:
			a.set.ScaleDown(ctx, hold)
		case goalKeep:
			a.set.Keep(ctx, hold)
		case goalGiveWay:
			a.set.GiveWay(ctx, hold, a.gaveWay)
		case goalRestore:
			a.set.Restore(ctx)
		case goalCleanUp:
			inspection = a.set.CleanUp(ctx, cleanUpInterval)
		}
		if ctx.Err() == nil {
			select {
			case a.finished <- inspection:
			case <-ctx.Done():
			}
		}
	})
}

func (a *actuator) finish(inspection dependent.Inspection) {
	a.inspected = true
	a.needsRestore = inspection.Held || a.needsRestore && a.goal != goalRestore
	a.goal = goalNone
}

func (a *actuator) close() {
	a.stop()
	a.set.Close()
}
