package dependent

import (
	"context"
	"fmt"
	"time"
)

// Restore takes what a hold has lowered back to its count, level by level. It
// returns when that is done, or ctx ends.
//
// A workload that cannot be written to holds up the later levels until it can.
// One that does not become ready holds them up for its timeout.
func (s *Set) Restore(ctx context.Context) { restore(ctx, s.workloads) }

func restore(ctx context.Context, workloads []*workload) {
	for _, level := range levels(workloads, up) {
		together(level, func(w *workload) {
			// A workload that is up already is waited for too: the process
			// before this one may have died just after restoring it.
			if s := w.raise(ctx); s != nil && s.replicas > 0 && s.ready == 0 && !s.record.ignored() {
				w.awaitReady(ctx)
			}
		})
	}
}

// raise returns nil if there is nothing to scale, or ctx has ended.
func (w *workload) raise(ctx context.Context) *snapshot {
	delay := w.Up.Delay
	for retry := time.Duration(0); ctx.Err() == nil; {
		s, err := w.update(ctx, w.set.host.limited, w.Up.Timeout, func(ctx context.Context, s *snapshot) error {
			if delay > 0 && s.held(w.set.tenant) {
				return nil
			}
			return w.restore(ctx, s)
		})
		w.report(ctx, "restoring", err)
		switch {
		case hopeless(err):
			return nil
		case err != nil:
			retry = backoff(retry)
			_ = sleep(ctx, retry)
		case s.held(w.set.tenant):
			_ = sleep(ctx, delay)
			delay = 0
		default:
			return s
		}
	}
	return nil
}

func (w *workload) awaitReady(ctx context.Context) {
	waiting, cancel := context.WithTimeout(ctx, w.Up.Timeout)
	defer cancel()
	for w.changed.wait(waiting, pollInterval) == nil {
		if s, err := w.read(waiting, w.set.host.limited); hopeless(err) || err == nil && (s.ready > 0 || s.replicas == 0) {
			return
		}
	}
	w.report(ctx, "restoring", fmt.Errorf("has no ready replica after %v", w.Up.Timeout))
}
