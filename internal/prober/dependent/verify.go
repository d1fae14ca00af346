package dependent

import (
	"context"
	"errors"
	"slices"
	"time"
)

// A Check is what the host shows of a controller manager that a hold has to stop.
type Check struct {
	Workload string
	// Stopped means that it has no running pod or, if its pods cannot be listed, no ready replica.
	Stopped bool
	// Late means that it has run at a time when it could mark nodes. Overdue means that it
	// still does, and was not just this moment scaled down.
	Late, Overdue bool
}

// isManager reports whether it is the controller manager, which does harm within seconds. If the
// config names none, any workload may be that which is not known to be something else.
func (w *workload) isManager() bool {
	return w.runsShort() || !w.MayDeleteMachines() && !w.set.HasShortRuns()
}

// verifier follows one controller manager through a hold, and stops its pods where it may.
type verifier struct {
	*workload
	hold Hold

	seenRunning bool // and not seen to have stopped since
	justAsked   bool // to stop, and not looked at since
	podsDeleted bool // since it was last scaled down
	podsGone    bool
	podsUnknown bool
}

// noteRunning must be called for a target that is about to be scaled down from above zero.
func (v *verifier) noteRunning(t target) {
	// It has been started during the hold, at most Recheck ago, and gives every node a whole grace.
	if restartedBy := time.Now().Add(v.hold.Grace - v.hold.Recheck); t.claimed() && !v.seenRunning && restartedBy.After(v.markAt) {
		v.markAt = restartedBy
	}
	v.justAsked = !v.seenRunning
	v.seenRunning, v.podsDeleted, v.podsGone, v.podsUnknown = true, false, false, false
}

// verify follows each attempt to scale down, whose error is failure. It returns that of stopping the pods.
func (v *verifier) verify(ctx context.Context, targets []target, failure error) (err error) {
	var runs bool
	switch s := firstScaled(targets); {
	case errors.Is(failure, errAbsent) && v.Optional, v.set.tenantDeleted():
	case s == nil:
		runs = v.seenRunning || isPermanent(failure) || !v.hold.KeepOnly && !v.verified
	case s.record().ignored(), v.hold.KeepOnly && !s.claimed():
	case s.replicas > 0:
		runs = true
	default:
		runs, err = v.podsRun(ctx, s)
	}
	if ctx.Err() != nil {
		return err
	}
	due := !time.Now().Before(v.markAt)
	check := Check{Workload: v.String(), Stopped: !runs, Late: due && (runs || v.justAsked), Overdue: due && runs && (!v.justAsked || failure != nil)}
	v.seenRunning, v.verified, v.justAsked = runs, !runs, false
	if v.hold.Checked != nil {
		v.hold.Checked(check)
	}
	return err
}

func (v *verifier) podsRun(ctx context.Context, s *scaleTarget) (bool, error) {
	// What someone else has scaled to zero is not the hold's to hurry.
	if v.podsUnknown || v.podsGone && s.ready == 0 || !s.held() {
		return s.ready > 0, nil
	}
	limits := v.finishing(v.hold.Grace)
	if v.podsDeleted {
		limits = v.inClass(classOther)
	}
	running, err := s.stopPods(ctx, limits)
	if v.podsUnknown = errors.Is(err, errPodsUnknown); v.podsUnknown {
		return s.ready > 0, nil
	} else if errors.Is(err, errChanged) {
		return true, nil
	} else if err != nil {
		return s.ready > 0, err
	}
	v.podsDeleted, v.podsGone = true, running == 0
	return running > 0, nil
}

// nextCheck shortens the wait for one that still runs, since its pods are not watched.
func (v *verifier) nextCheck(wait time.Duration) time.Duration {
	switch left := time.Until(v.markAt); {
	case !v.seenRunning:
		return wait
	case left > 0:
		return min(wait, left, pollInterval)
	default:
		return min(wait, v.hold.Recheck/4)
	}
}

func firstScaled(targets []target) *scaleTarget {
	if i := slices.IndexFunc(targets, func(t target) bool { _, scaled := t.(*scaleTarget); return scaled }); i >= 0 {
		return targets[i].(*scaleTarget)
	}
	return nil
}
