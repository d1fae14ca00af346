package dependent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// RestoreError is a problem in restoring. While a hold gives way, an [Observer]
// gets those of restoring and of scaling down at once.
type RestoreError struct{ Err error }

func (e RestoreError) Error() string { return e.Err.Error() }
func (e RestoreError) Unwrap() error { return e.Err }

// Restore undoes what a hold has scaled down or paused, level by level. It
// returns when that is done, or ctx ends.
//
// A workload that cannot be written to holds up the later levels until it can.
// One that does not become ready holds them up for its timeout.
func (s *Set) Restore(ctx context.Context) { restore(ctx, s.workloads) }

func restore(ctx context.Context, workloads []*workload) {
	for _, level := range levels(workloads, up) {
		inParallel(level, func(w *workload) {
			// A workload that is up already is waited for too: the process
			// before this one may have died just after restoring it.
			if slices.ContainsFunc(w.scaleUp(ctx), target.starting) {
				w.awaitReady(ctx)
			}
		})
	}
}

// scaleUp returns nil if there is nothing to restore, or ctx has ended.
func (w *workload) scaleUp(ctx context.Context) []target {
	w.verified = false
	class := classOther
	if w.isManager() {
		class = classUrgent
	}
	for retry := time.Duration(0); ctx.Err() == nil; {
		targets, err := w.updateKnown(ctx, w.restoring(class), func(t target) error {
			if w.restoreAt.IsZero() {
				w.restoreAt = time.Now().Add(w.Up.Delay)
			}
			switch {
			case !t.held():
				return t.cleanUp(ctx)
			case time.Now().Before(w.restoreAt):
				return nil
			default:
				return t.restore(ctx)
			}
		})
		if err != nil {
			w.report(ctx, "restoring", RestoreError{err})
		}
		switch {
		case isPermanent(err):
			return nil
		case err != nil:
			retry = backoff(retry)
			_ = worker.Sleep(ctx, retry)
		case slices.ContainsFunc(targets, target.held):
			_ = worker.Sleep(ctx, time.Until(w.restoreAt))
		default:
			return targets
		}
	}
	return nil
}

func (w *workload) awaitReady(ctx context.Context) {
	for readyBy := time.Now().Add(w.Up.Timeout); time.Now().Before(readyBy); {
		_ = w.changed.Wait(ctx, min(pollInterval, time.Until(readyBy)))
		targets, err := w.read(ctx, w.restoring(classOther))
		if ctx.Err() != nil || isPermanent(err) || err == nil && !slices.ContainsFunc(targets, target.starting) {
			return
		}
	}
	w.report(ctx, "restoring", RestoreError{fmt.Errorf("has no ready replica after %v", w.Up.Timeout)})
}
