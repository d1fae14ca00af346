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
	// tidyInterval backs up the watch on the dependents of a healthy tenant.
	tidyInterval = 5 * time.Minute
)

// goal is what is being done to a tenant's dependents.
type goal int

const (
	goalNone goal = iota
	goalInspect
	goalLower
	goalKeep
	goalGiveWay
	goalRestore
	goalTidy
)

// keeper pursues one goal at a time, in the background.
type keeper struct {
	set *dependent.Set
	// gaveWay is called when a hold that gives way has restored what it may.
	gaveWay func()
	// finished yields when the goal is reached. The receiver must call finish.
	finished chan dependent.Finding

	goal  goal
	since time.Time // of the hold that the goal serves
	stop  func()
	tasks sync.WaitGroup

	inspected bool // in this term as leader
	owed      bool // there has been a hold, and no restore has finished since
}

func newKeeper(set *dependent.Set, gaveWay func()) *keeper {
	return &keeper{set: set, gaveWay: gaveWay, finished: make(chan dependent.Finding), stop: func() {}}
}

// next returns the goal that a verdict calls for.
func (k *keeper) next(v hold.Verdict, acting bool) goal {
	switch {
	case !acting:
		k.inspected, k.owed = false, false
		return goalNone
	case !k.inspected:
		return goalInspect
	}
	k.owed = k.owed || v.Held()

	switch {
	case v.Planned: // orders need no evidence
		return goalLower
	case v.Released && k.owed:
		return goalRestore
	case v.Released:
		return goalTidy
	case v.Phase == hold.Recovering, v.Phase.Held() && v.Blind:
		// No ground for anything new, and none for letting a hold slip.
		if k.goal == goalLower {
			return goalLower
		}
		return goalKeep
	case v.Blind, v.Phase == hold.Unknown:
		return goalNone
	case v.Phase == hold.GaveWay:
		return goalGiveWay
	case v.Phase.Held():
		return goalLower
	case k.owed:
		return goalRestore
	default:
		return goalTidy
	}
}

// pursue cancels the pending steps of another goal, and starts on g.
func (k *keeper) pursue(ctx context.Context, g goal, v hold.Verdict, grace time.Duration) {
	if g == goalNone && !k.inspected { // A standby has no use for the dependents.
		defer k.set.Unwatch()
	}
	if g == k.goal && (g == goalInspect || v.Since.Equal(k.since)) {
		return
	}
	k.stop()
	k.goal, k.since = g, v.Since
	// A controller manager that starts gives every node a whole grace.
	hold := dependent.Hold{Since: v.Since, Deadline: v.LowerBy, Recheck: max(grace, v.Renewal) / 2, Grace: grace}

	k.stop = start(ctx, &k.tasks, func(ctx context.Context) {
		var finding dependent.Finding
		switch g {
		case goalNone:
			return
		case goalInspect:
			bounded, cancel := context.WithTimeout(ctx, inspectTimeout)
			defer cancel()
			finding = k.set.Inspect(bounded)
		case goalLower:
			k.set.Lower(ctx, hold)
		case goalKeep:
			k.set.Keep(ctx, hold)
		case goalGiveWay:
			k.set.GiveWay(ctx, hold, k.gaveWay)
		case goalRestore:
			k.set.Restore(ctx)
		case goalTidy:
			finding = k.set.Tidy(ctx, tidyInterval)
		}
		if ctx.Err() == nil {
			select {
			case k.finished <- finding:
			case <-ctx.Done():
			}
		}
	})
}

func (k *keeper) finish(finding dependent.Finding) {
	k.inspected = true
	k.owed = finding.Held || k.owed && k.goal != goalRestore
	k.goal = goalNone
}

func (k *keeper) close() {
	k.stop()
	k.set.Close()
}
