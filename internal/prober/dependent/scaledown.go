package dependent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// Hold is what scaling down needs to know of a hold.
type Hold struct {
	// Since is when the hold began, and tells its records from older ones.
	Since time.Time
	// Deadline is when order stops mattering. Whatever then still waits, for a
	// delay or for a level that is slow or failing, is scaled down at once. Even then
	// later levels wait for a pause, for at most an eighth of Recheck.
	Deadline time.Time
	// Recheck is the longest that it takes to notice that someone has scaled a workload up.
	Recheck time.Duration
	// Grace is the tenant's node monitor grace period. With zero, no pause is lifted.
	Grace time.Duration
	// KeepOnly leaves alone what no hold has scaled down yet: the evidence justifies
	// neither a new scale-down nor the end of an old one.
	KeepOnly bool
	// Checked, unless nil, follows each look at a controller manager. Calls can be concurrent.
	Checked func(Check)
}

// markAt is when the controller manager could begin to mark nodes.
func (h Hold) markAt() time.Time { return h.Deadline.Add(stopWithin(h)) }

// recheckSpacing spreads the reads of dependents that are in no hurry, so that all of them
// together cost the host 50 requests a second. Their watches do not wait for that.
const recheckSpacing = 20 * time.Millisecond

// ScaleDown takes the workloads to zero and keeps them there. It returns when ctx
// ends, leaving them as they are.
//
// While more than [SurgeAbove] holds race their deadlines, urgency overrides the levels: a controller
// manager waits only for pauses, and whatever else is scaled waits for the surge to end.
func (s *Set) ScaleDown(ctx context.Context, hold Hold) {
	if !hold.KeepOnly && hold.Grace > 0 {
		defer s.host.surge.join(hold.markAt())()
	}
	s.scaleDown(ctx, s.workloads, hold)
}

// GiveWay restores the workloads that have RestoreOnGiveWay, and keeps the rest at
// zero. It calls restored when the former are done, and returns when ctx ends.
func (s *Set) GiveWay(ctx context.Context, hold Hold, restored func()) {
	s.restoreOnly(ctx, hold, restored, func(w *workload) bool { return w.RestoreOnGiveWay })
}

// Settle is GiveWay for a hold that has ended. It also restores the rest of the first
// level, but for what may delete machines.
func (s *Set) Settle(ctx context.Context, hold Hold, restored func()) {
	hold.KeepOnly = true
	s.restoreOnly(ctx, hold, restored, func(w *workload) bool {
		return w.RestoreOnGiveWay || !w.MayDeleteMachines() && slices.Contains(levels(s.workloads, up)[0], w)
	})
}

func (s *Set) restoreOnly(ctx context.Context, hold Hold, restored func(), match func(*workload) bool) {
	released, kept := s.split(match)
	var restoring sync.WaitGroup
	restoring.Go(func() {
		if restore(ctx, released); ctx.Err() == nil {
			restored()
		}
	})
	s.scaleDown(ctx, kept, hold)
	restoring.Wait()
	<-ctx.Done()
}

func (s *Set) scaleDown(ctx context.Context, workloads []*workload, hold Hold) {
	if hold.KeepOnly { // There is no order to keep.
		inParallel(workloads, func(w *workload) { w.keepDown(ctx, hold, func() {}) })
		return
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	untilSurge, cancelUntilSurge := s.host.surge.untilBegun(ctx, &loops)
	defer cancelUntilSurge()
	inOrder, cancel := context.WithDeadline(untilSurge, hold.Deadline)
	defer cancel()

	// An operator that is not yet paused would scale its workloads up again. But a pause
	// that fails must not spend the time that the others need to stop.
	pausesFirst, cancelPauses := context.WithTimeout(ctx, max(time.Until(hold.Deadline), 0)+hold.Recheck/8)
	defer cancelPauses()

	var steps sync.WaitGroup
	for _, level := range levels(workloads, down) {
		done := make([]chan struct{}, len(level))
		for i, w := range level {
			done[i] = make(chan struct{})
			steps.Go(func() {
				_ = worker.Sleep(inOrder, w.Down.Delay) // cut short by the deadline
				if !w.urgent() {
					s.host.surge.awaitEnd(ctx, time.Now().Add(hold.Grace))
				}
				finish := sync.OnceFunc(func() { close(done[i]) })
				defer time.AfterFunc(w.Down.Timeout, finish).Stop()
				w.keepDown(ctx, hold, finish)
			})
		}
		for i, w := range level {
			deadline := inOrder
			if w.Pause != nil {
				deadline = pausesFirst
			}
			select {
			case <-done[i]:
			case <-deadline.Done():
			}
		}
	}
	steps.Wait() // before cancel, which would cut short the last level's delays
}

// keepDown scales down each object, again and again. It calls stopped when
// there is no more reason to wait for it.
func (w *workload) keepDown(ctx context.Context, hold Hold, stopped func()) {
	w.restoreAt = time.Time{}
	var stopBy time.Time // zero once it has stopped, or been reported
	// The wait for the first turn is no fault of the workload.
	startTimeout := sync.OnceFunc(func() { stopBy = time.Now().Add(w.Down.Timeout) })
	var retry time.Duration
	var stopAsked time.Time // zero unless a stop is being timed
	host := w.set.host
	host.keptDown.Add(1)
	defer host.keptDown.Add(-1)
	if hold.markAt().After(w.markAt) {
		w.markAt = hold.markAt()
	}
	manager := verifier{workload: w, hold: hold}

	for settled := false; ctx.Err() == nil; {
		now := time.Now()
		lift := w.nextLift(hold, now)
		targets, err := w.updateKnown(ctx, w.scalingDown(hold, settled), func(t target) error {
			switch p, paused := t.(*pauseTarget); {
			case paused && p.noteDeletion(), w.set.tenantDeleted():
				return undo(ctx, t)
			case hold.KeepOnly && !t.claimed():
				return nil
			case paused && lift.covers(now):
				return p.lift(ctx)
			}
			var scaledUp error
			if s, scaled := t.(*scaleTarget); scaled && s.replicas > 0 {
				scaledUp = s.scaledUp(hold.Since)
				if w.isManager() && !s.record().ignored() {
					manager.noteRunning(t)
				}
				s.limits = w.scalingDown(hold, false)
			}
			wasUp := t.stopping() == 0
			err := t.scaleDown(ctx, hold.Since)
			if w.runsShort() && wasUp && t.stopping() > 0 {
				stopAsked = now
			}
			if scaledUp != nil && err == nil && !w.set.liftedLately(hold, now) {
				w.set.observer.Problem(w.String(), scaledUp)
			}
			return err
		})
		if w.isManager() {
			err = cmp.Or(manager.verify(ctx, targets, err), err)
		}
		w.report(ctx, "lowering", err)
		if settled = err == nil || isPermanent(err); !settled {
			retry = backoff(retry)
			_ = worker.Sleep(ctx, min(retry, hold.Recheck/4))
			continue
		}
		retry = 0
		startTimeout()

		var stopping int32
		for _, t := range targets {
			stopping += t.stopping()
		}
		wait := hold.Recheck
		if !w.urgent() {
			wait = max(wait, time.Duration(host.keptDown.Load())*recheckSpacing)
		}
		switch {
		case stopping == 0:
			if !stopAsked.IsZero() && slices.ContainsFunc(targets, target.held) {
				host.runs.observe(stop{stopAsked, w.seenAt(firstScaled(targets))})
			}
			stopBy, stopAsked = time.Time{}, time.Time{}
			stopped()
		case stopBy.IsZero():
		case time.Now().Before(stopBy):
			wait = min(pollInterval, time.Until(stopBy))
		default:
			stopBy = time.Time{}
			w.report(ctx, "lowering", fmt.Errorf("still has %d ready after %v", stopping, w.Down.Timeout))
		}
		// The wait keeps a fight with another controller from becoming a flood.
		_ = worker.Sleep(ctx, firstRetry)
		_ = w.changed.Wait(ctx, manager.nextCheck(lift.shorten(wait, now)))
		if s := firstScaled(targets); s != nil {
			w.sitOutSurge(ctx, s, hold.markAt())
		}
	}
}

// sitOutSurge puts off checking on s until limit, since other tenants need the host more. A change
// of its spec, which may be someone scaling it up, ends the wait.
func (w *workload) sitOutSurge(ctx context.Context, s *scaleTarget, limit time.Time) {
	_, ended := w.set.host.surge.signals()
	for !s.specChanged() {
		select {
		case <-w.changed:
			continue
		case <-ended:
		case <-time.After(time.Until(limit)):
		case <-ctx.Done():
		}
		return
	}
}

// urgent reports whether it races the deadline. A pause does, since an operator would undo the rest.
func (w *workload) urgent() bool { return w.Pause != nil || w.isManager() }

// scalingDown returns the limits for a workload that has yet to be scaled down or, if settled, is only checked.
func (w *workload) scalingDown(hold Hold, settled bool) limits {
	switch {
	case w.urgent() && !settled:
		return w.racing(hold.Grace)
	case settled && !w.urgent():
		return w.inClass(classCheck)
	default:
		return w.inClass(classOther)
	}
}
