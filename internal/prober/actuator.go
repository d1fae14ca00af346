package prober

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

const (
	// inspectTimeout is all the time that a new leader spends learning of an
	// earlier hold before it acts on its own verdict.
	inspectTimeout = time.Second
	// cleanUpInterval is how often a healthy tenant's dependents are read, if no watch fires.
	cleanUpInterval = 5 * time.Minute
	// endRunTimeout is how long a prober that is told to stop tries to end a short run.
	endRunTimeout = 2 * time.Second
)

// action is what is being done to a tenant's dependents.
type action int

const (
	actionNone action = iota
	actionInspect
	// actionSearch goes on with an inspection that has failed, while there is nothing else to do.
	actionSearch
	actionScaleDown
	actionShortRun
	actionGiveWay
	actionSettle
	actionRestore
	actionCleanUp
	// actionLeave keeps the records of a hold that has ended, and scales nothing.
	actionLeave
)

// goal is an action, with what it needs to know of the hold that it serves.
type goal struct {
	action
	since    time.Time
	keepOnly bool // as in [dependent.Hold]
	hurried  bool // for an inspection that a hold waits for
}

// situation is what a goal follows from.
type situation struct {
	hold.Verdict
	rules hold.Config
	now   time.Time
	// acting is false for a standby, and for a prober that only observes.
	acting     bool
	secretGone bool
	// mayHibernate means that the tenant has no Node, and that its host does not say whether it
	// hibernates. releasedAt is that of the last release.
	mayHibernate bool
	releasedAt   time.Time
}

// actuator works on one goal at a time for a tenant's dependents, in the background.
type actuator struct {
	set    *dependent.Set
	report *reporter
	// client is for short runs. It points to nil while the tenant is blind.
	client atomic.Pointer[tenantClient]
	// finished yields when the goal is reached. The receiver must call finish.
	finished chan dependent.Inspection

	goal  goal
	run   *runTimer // nil unless the goal is a short run
	stop  func()
	tasks sync.WaitGroup

	inspected    bool      // since this replica became the leader
	incomplete   bool      // the last inspection was
	needsRestore bool      // there has been a hold, and no restore has finished since
	since        time.Time // of the last hold
	// confirmed means that this replica has seen the meltdown itself, and no giving way has
	// ended since. Its scale-down goes on while the tenant is blind or recovering.
	confirmed bool
	lastRun   time.Time // when the controller manager was last started, or left running
}

func newActuator(set *dependent.Set, report *reporter) *actuator {
	a := &actuator{set: set, report: report, finished: make(chan dependent.Inspection), stop: func() {}}
	a.client.Store(new(tenantClient))
	return a
}

func (a *actuator) setClient(client tenantClient, blind bool) {
	if blind {
		client = nil
	}
	a.client.Store(&client)
}

// next returns the goal that a situation calls for.
func (a *actuator) next(s situation) goal {
	if !s.acting || !s.Held() || s.secretGone { // holdfast release restores an unenrolled tenant by itself
		a.confirmed = false
	}
	switch {
	case !s.acting:
		a.inspected, a.needsRestore = false, false
		return goal{}
	case !a.inspected:
		return goal{action: actionInspect, hurried: s.Held()}
	case s.Held():
		a.needsRestore, a.since = true, s.Since
		return a.nextInHold(s)
	case a.needsRestore && (s.Released || s.secretGone):
		return goal{action: actionRestore}
	case s.Released:
		return goal{action: actionCleanUp}
	case s.Blind, s.Phase == hold.Unknown:
		if a.incomplete && !a.needsRestore {
			return goal{action: actionSearch}
		}
		return goal{}
	case a.needsRestore && s.mayHibernate && s.releasedAt.Before(a.since):
		return goal{action: actionLeave}
	case a.needsRestore && s.Settling:
		return goal{action: actionSettle, since: a.since}
	case a.needsRestore:
		return goal{action: actionRestore}
	default:
		return goal{action: actionCleanUp}
	}
}

func (a *actuator) nextInHold(s situation) goal {
	givesWay := s.GivesWay && !s.Planned
	keptDown := a.goal.action == actionScaleDown || a.goal.action == actionShortRun
	switch {
	case s.Planned, !s.Blind && !s.secretGone && s.Phase != hold.Recovering: // an override needs no evidence
		a.confirmed = true
	case keptDown && givesWay && s.Blind && !s.secretGone:
		a.confirmed = true // Nodes are about to be marked, and the last leader may have left running what deletes machines.
	case a.goal.action == actionGiveWay && !givesWay:
		a.confirmed = false // It takes evidence to stop the controller manager anew.
	}
	if givesWay || a.goal.action == actionGiveWay {
		a.lastRun = s.now
	}

	g := goal{action: actionScaleDown, since: s.Since, keepOnly: !a.confirmed}
	switch due := a.runDue(s); {
	case givesWay:
		g.action = actionGiveWay
	case a.running() && !s.Planned:
		return a.goal // The first kubelets to return must not cut short the signing for the rest.
	case !due.IsZero() && !s.now.Before(due):
		g.action = actionShortRun
	}
	return g
}

// runDue is when the next short run is due, or zero.
func (a *actuator) runDue(s situation) time.Time {
	if !s.acting || !a.set.HasShortRuns() {
		return time.Time{}
	}
	return hold.NextShortRun(s.Verdict, s.rules, a.lastRun)
}

// running reports whether a short run has begun, and is not yet known to have stopped.
func (a *actuator) running() bool { return a.run != nil && a.run.started.Load() != nil }

// start cancels the pending steps of another goal, and starts on g.
func (a *actuator) start(ctx context.Context, g goal, s situation) {
	if !s.acting { // A standby has no use for the dependents.
		defer a.set.Unwatch()
	}
	if g.action == a.goal.action && g.since.Equal(a.goal.since) && g.keepOnly == a.goal.keepOnly && g.hurried == a.goal.hurried {
		return
	}
	a.stop()
	grace := s.rules.Grace
	// A controller manager that starts gives every node a whole grace.
	h := dependent.Hold{Since: g.since, Deadline: s.ScaleDownBy, Recheck: max(grace, s.Renewal) / 2, Grace: grace, KeepOnly: g.keepOnly, Checked: a.report.checked}
	if a.running() {
		h.Deadline, a.lastRun = s.now, *a.run.started.Load()
	}
	a.goal, a.run = g, nil
	if g.action == actionShortRun {
		a.run = &runTimer{client: func() tenantClient { return *a.client.Load() }, grace: grace, since: g.since, report: a.report.shortRun}
	}

	run := a.run
	a.stop = goStoppable(ctx, &a.tasks, func(ctx context.Context) {
		var inspection dependent.Inspection
		switch g.action {
		case actionNone, actionLeave:
			return
		case actionInspect:
			inspection = a.inspect(ctx, s)
		case actionSearch:
			inspection = a.search(ctx, s)
		case actionScaleDown:
			a.set.ScaleDown(ctx, h)
		case actionShortRun:
			a.set.ShortRun(ctx, h, run)
		case actionGiveWay:
			a.set.GiveWay(ctx, h, a.report.restoredPart)
		case actionSettle:
			a.set.Settle(ctx, h, a.report.restoredPart)
		case actionRestore:
			a.set.Restore(ctx)
		case actionCleanUp:
			inspection = a.set.CleanUp(ctx, cleanUpInterval)
		}
		if ctx.Err() == nil {
			send(ctx, a.finished, inspection)
		}
	})
}

// inspect insists if the Secret has gone: the records are then the only sign of a hold.
func (a *actuator) inspect(ctx context.Context, s situation) dependent.Inspection {
	switch {
	case s.Held():
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		return a.set.Inspect(ctx)
	case s.secretGone:
		return a.search(ctx, s)
	default:
		return a.set.Inspect(ctx)
	}
}

// search returns when it has found a hold, or has read every dependent.
func (a *actuator) search(ctx context.Context, s situation) dependent.Inspection {
	for {
		if inspection := a.set.Inspect(ctx); inspection.Held || !inspection.Incomplete || worker.Sleep(ctx, s.Renewal) != nil {
			return inspection
		}
	}
}

func (a *actuator) finish(inspection dependent.Inspection, now time.Time) {
	a.inspected, a.incomplete = true, inspection.Incomplete
	a.needsRestore = inspection.Held || a.needsRestore && a.goal.action != actionRestore
	switch {
	case a.running():
		a.lastRun = *a.run.started.Load()
	case a.run != nil: // There could be no run, and the next try is a period away.
		a.lastRun = now
	case inspection.LastRun.After(now): // from a wrong clock
		a.lastRun = now
	case inspection.Held:
		a.lastRun = inspection.LastRun
	}
	a.goal, a.run = goal{}, nil
}

// close ends a short run if ctx has ended, since no other replica may be there to. If only
// the tenant has become inactive, its replicas are someone else's to set.
func (a *actuator) close(ctx context.Context) {
	a.stop()
	if a.run != nil && ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endRunTimeout)
		defer cancel()
		a.set.EndShortRun(ctx)
	}
	a.set.Close()
}
