package dependent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Hold is what lowering needs to know of a hold.
type Hold struct {
	// Since is when the hold began, and tells its records from older ones.
	Since time.Time
	// Deadline is when order stops mattering. Whatever then still waits, for a
	// delay or for a level that is slow or failing, is lowered at once.
	Deadline time.Time
	// Recheck is the longest that a workload raised by someone else goes unseen.
	Recheck time.Duration
}

// Lower takes the workloads to zero and keeps them there. It returns when ctx
// ends, leaving them as they are.
func (s *Set) Lower(ctx context.Context, hold Hold) { lower(ctx, s.workloads, hold) }

// Keep lowers again the workloads that a hold has lowered, if something raises
// them, and leaves the others alone. It returns when ctx ends.
func (s *Set) Keep(ctx context.Context, hold Hold) {
	together(s.workloads, func(w *workload) {
		w.keepLow(ctx, hold, func() {}, func(snap *snapshot) bool { return snap.record.active() && !snap.record.foreignTo(s.tenant) })
	})
}

// GiveWay restores the first level of the way up, and keeps the rest at zero.
// It returns when ctx ends.
func (s *Set) GiveWay(ctx context.Context, hold Hold) {
	ordered := levels(s.workloads, up)
	var restoring sync.WaitGroup
	restoring.Go(func() { restore(ctx, ordered[0]) })
	lower(ctx, slices.Concat(ordered[1:]...), hold)
	restoring.Wait()
	<-ctx.Done()
}

func lower(ctx context.Context, workloads []*workload, hold Hold) {
	var keepers sync.WaitGroup
	defer keepers.Wait()
	inOrder, cancel := context.WithDeadline(ctx, hold.Deadline)
	defer cancel()

	for _, level := range levels(workloads, down) {
		done := make(chan struct{}, len(level))
		for _, w := range level {
			keepers.Go(func() {
				_ = sleep(inOrder, w.Down.Delay) // cut short by the deadline
				finish := sync.OnceFunc(func() { done <- struct{}{} })
				defer time.AfterFunc(w.Down.Timeout, finish).Stop()
				w.keepLow(ctx, hold, finish, func(*snapshot) bool { return true })
			})
		}
		for range level {
			select {
			case <-done:
			case <-inOrder.Done():
			}
		}
	}
	keepers.Wait() // before cancel, which would cut short the last level's delays
}

// keepLow lowers the workload whenever it is wanted at zero. It calls stopped when
// there is no more reason to wait for it.
func (w *workload) keepLow(ctx context.Context, hold Hold, stopped func(), wanted func(*snapshot) bool) {
	w.restoreAt = time.Time{}
	stopBy := time.Now().Add(w.Down.Timeout) // zero once it has stopped, or been reported
	var retry time.Duration
	for ctx.Err() == nil {
		s, err := w.update(ctx, pace{timeout: w.Down.Timeout}, func(s *snapshot) error {
			if !wanted(s) {
				return nil
			}
			return w.lower(ctx, s, hold.Since)
		})
		w.report(ctx, "lowering", err)
		if err != nil && !hopeless(err) {
			retry = backoff(retry)
			_ = sleep(ctx, min(retry, hold.Recheck/4))
			continue
		}
		retry = 0

		wait := hold.Recheck
		switch {
		case err != nil || s.ready == 0 || s.replicas > 0:
			stopBy = time.Time{}
			stopped()
		case stopBy.IsZero():
		case time.Now().Before(stopBy):
			wait = min(pollInterval, time.Until(stopBy))
		default:
			stopBy = time.Time{}
			w.report(ctx, "lowering", fmt.Errorf("still has %d ready after %v", s.ready, w.Down.Timeout))
		}
		// The pause keeps a fight with another controller from becoming a flood.
		_ = sleep(ctx, firstRetry)
		_ = w.changed.wait(ctx, wait)
	}
}
