package dependent

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// A RunTimer says when a short run begins and ends. Both methods return when ctx ends.
type RunTimer interface {
	// AwaitStart returns when there is work for a run.
	AwaitStart(ctx context.Context)
	// AwaitEnd returns when a run must end. No write of it was sent before started.
	AwaitEnd(ctx context.Context, started time.Time)
}

// runsShort reports whether a short run scales it up. A pause is only ever lifted: what
// its operator then starts cannot be timed.
func (w *workload) runsShort() bool { return w.RestoreOnGiveWay && w.Pause == nil }

// HasShortRuns reports whether any workload is one that [Set.ShortRun] scales up.
func (s *Set) HasShortRuns() bool { return slices.ContainsFunc(s.workloads, (*workload).runsShort) }

// ShortRun is [Set.ScaleDown], but for one short run of the controller manager. It returns
// when that has stopped again, or if there can be no run. If ctx ends first, the run is
// left to whoever next scales down, restores, or calls [Set.EndShortRun].
func (s *Set) ShortRun(ctx context.Context, hold Hold, timer RunTimer) {
	managers, others := s.split((*workload).runsShort)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	keeping.Go(func() { s.scaleDown(ctx, others, hold) })

	// Only a process that has just started gives every node a whole grace.
	var err error
	var endBy time.Time
	keepDownDuring(ctx, managers, hold, func() {
		timer.AwaitStart(ctx)
		if err = s.host.runs.acquire(ctx, stopWithin(hold)); err == nil {
			endBy = s.awaitGapBetweenLifts(ctx, hold)
		}
	})
	if err != nil {
		managers[0].report(ctx, "starting a short run", err)
		return
	}
	release := sync.OnceFunc(s.host.runs.release)
	defer release()

	running, end := context.WithDeadline(ctx, endBy)
	defer end()
	if started := time.Now(); startShortRun(running, managers, hold) {
		timer.AwaitEnd(running, started)
	}
	// A controller manager that does not stop must not keep other tenants from their runs.
	defer time.AfterFunc(hold.Grace, release).Stop()
	hold.Deadline = time.Now()
	keepDownDuring(ctx, managers, hold, func() {})
}

// EndShortRun makes one attempt to end a run whose [Set.ShortRun] was cancelled.
func (s *Set) EndShortRun(ctx context.Context) {
	managers, _ := s.split((*workload).runsShort)
	inParallel(managers, func(w *workload) {
		_, err := w.update(ctx, w.inClass(classUrgent), func(t target) error {
			if !t.held() {
				return nil
			}
			return t.scaleDown(ctx, t.since())
		})
		w.report(ctx, "ending a short run", err)
	})
}

// stopWithin is the time that the deadline of a hold, too, leaves a dependent to stop.
func stopWithin(hold Hold) time.Duration { return hold.Grace / 4 }

// startShortRun reports whether any workload was scaled up. A write that is slow is given
// up, so that it cannot put off the end of the run.
func startShortRun(ctx context.Context, managers []*workload, hold Hold) bool {
	bounded, cancel := context.WithTimeout(ctx, stopWithin(hold))
	defer cancel()
	var started atomic.Bool
	inParallel(managers, func(w *workload) {
		_, err := w.update(bounded, w.inClass(classOther), func(t target) error {
			s, scaled := t.(*scaleTarget)
			if !scaled || !s.held() || s.replicas > 0 || s.ready > 0 {
				return nil
			}
			err := s.startShortRun(bounded, time.Now())
			started.CompareAndSwap(false, err == nil)
			return err
		})
		w.report(ctx, "starting a short run", err)
	})
	return started.Load()
}

// keepDownDuring scales the workloads down, calls f when all have stopped or ctx has
// ended, and keeps them down until f returns.
func keepDownDuring(ctx context.Context, workloads []*workload, hold Hold, f func()) {
	var loops, stopping sync.WaitGroup
	defer loops.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopping.Add(len(workloads))
	for _, w := range workloads {
		loops.Go(func() {
			stopped := sync.OnceFunc(stopping.Done)
			defer stopped()
			w.keepDown(ctx, hold, stopped)
		})
	}
	stopping.Wait()
	f()
}

// awaitGapBetweenLifts waits for a lift that is near to pass, and returns when a run must
// end to have stopped before the next. An operator that scaled the controller manager up
// just as the run ended could keep one process alive for a whole grace.
func (s *Set) awaitGapBetweenLifts(ctx context.Context, hold Hold) (endBy time.Time) {
	now := time.Now()
	start := now
	for _, w := range s.workloads {
		if l := w.nextLift(hold, now); l.from.Before(now.Add(hold.Grace)) && l.until.After(start) {
			start = l.until
		}
	}
	_ = worker.Sleep(ctx, time.Until(start))

	endBy = start.Add(longestRun)
	for _, w := range s.workloads {
		if l := w.nextLift(hold, start); !l.from.IsZero() && l.from.Add(-stopWithin(hold)).Before(endBy) {
			endBy = l.from.Add(-stopWithin(hold))
		}
	}
	return endBy
}

// longestRun frees the turn of a controller manager that never takes its Lease.
const longestRun = 3 * time.Minute
