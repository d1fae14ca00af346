package dependent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// Set is the dependents of one tenant. Its methods must not run concurrently.
type Set struct {
	host      *Host
	tenant    types.NamespacedName
	observer  Observer
	workloads []*workload
	changed   worker.Signal
	stopped   atomic.Bool
}

// Set returns the dependents of a tenant. The caller must Close it.
func (h *Host) Set(tenant types.NamespacedName, dependents []Dependent, observer Observer) *Set {
	s := &Set{host: h, tenant: tenant, observer: observer, changed: worker.NewSignal()}
	for _, d := range dependents {
		w := newWorkload(s, d)
		h.watches.subscribe(w)
		s.workloads = append(s.workloads, w)
	}
	return s
}

// Close releases the Set. It changes no workload.
func (s *Set) Close() {
	for _, w := range s.workloads {
		s.host.watches.unsubscribe(w)
	}
	s.Unwatch()
}

// Unwatch ends the watches that no other Set needs, until this one is used again.
func (s *Set) Unwatch() { s.host.watches.release(s) }

// Inspection is what the workloads say of a hold.
type Inspection struct {
	// Held means that a hold has at least one of them scaled down.
	Held bool
	// Since is when that hold began. It is zero if dependency-watchdog began it.
	Since time.Time
	// GaveWay means that some have RestoreOnGiveWay, and none of those is scaled down.
	GaveWay bool
	// LastRun is when the last short run began, or zero.
	LastRun time.Time
	// Incomplete means that a workload could not be read, and may be held too.
	Incomplete bool
}

// Inspect searches for a hold that another process left. It writes nothing, waits
// only for more urgent requests, and skips what it cannot read before ctx ends.
func (s *Set) Inspect(ctx context.Context) Inspection {
	return s.inspect(ctx, func(w *workload) limits {
		if w.isManager() {
			return w.inClass(classOverdue)
		}
		return w.inClass(classOther)
	}, func(*workload, target) error { return nil })
}

// CleanUp removes leftover annotations from running workloads, whenever they change
// and at least every interval. It returns when it finds a hold, or ctx ends.
func (s *Set) CleanUp(ctx context.Context, interval time.Duration) Inspection {
	throttled := func(w *workload) limits { return limits{limiter: s.host.cleanUpLimit, timeout: w.Up.Timeout} }
	var retry time.Duration
	for {
		var stopped atomic.Bool
		inspection := s.inspect(ctx, throttled, func(w *workload, t target) error {
			if scaled, ok := t.(*scaleTarget); ok && w.RestoreOnGiveWay && scaled.replicas == 0 && !scaled.record().active() {
				stopped.Store(true)
			}
			w.report(ctx, "reading", t.stranded())
			return t.cleanUp(ctx)
		})
		s.stopped.Store(stopped.Load())
		wait := interval
		if inspection.Incomplete {
			retry = backoff(retry)
			wait = retry
		} else {
			retry = 0
		}
		// The wait batches the many changes of a rollout.
		if inspection.Held || worker.Sleep(ctx, time.Second) != nil || s.changed.Wait(ctx, wait) != nil {
			return inspection
		}
	}
}

// ControllerManagerStopped reports whether CleanUp last found a workload with RestoreOnGiveWay at
// zero, without the record of a hold. It may be called while CleanUp runs.
func (s *Set) ControllerManagerStopped() bool { return s.stopped.Load() }

func (s *Set) inspect(ctx context.Context, limit func(*workload) limits, act func(*workload, target) error) (inspection Inspection) {
	var mu sync.Mutex
	gaveWay := slices.ContainsFunc(s.workloads, func(w *workload) bool { return w.RestoreOnGiveWay })
	inParallel(s.workloads, func(w *workload) {
		targets, err := w.update(ctx, limit(w), func(t target) error { return act(w, t) })
		w.report(ctx, "reading", err)

		mu.Lock()
		defer mu.Unlock()
		inspection.Incomplete = inspection.Incomplete || err != nil && !isPermanent(err)
		for _, t := range targets {
			if !t.held() {
				continue
			}
			inspection.Held, gaveWay = true, gaveWay && !w.RestoreOnGiveWay
			if since := t.since(); since.After(inspection.Since) {
				inspection.Since = since
			}
			if s, scaled := t.(*scaleTarget); scaled {
				w.verified = s.replicas == 0 && s.ready == 0
				if lastRun := s.record().time(LastRunAnnotation); lastRun.After(inspection.LastRun) {
					inspection.LastRun = lastRun
				}
			}
		}
	})
	inspection.GaveWay = inspection.Held && gaveWay && !inspection.Incomplete
	return inspection
}

// split returns the workloads that match, and the others.
func (s *Set) split(match func(*workload) bool) (matched, others []*workload) {
	for _, w := range s.workloads {
		if match(w) {
			matched = append(matched, w)
		} else {
			others = append(others, w)
		}
	}
	return matched, others
}

// levels groups workloads by the level of one of their steps, lowest first.
func levels(workloads []*workload, step func(*workload) Step) [][]*workload {
	byLevel := map[int][]*workload{}
	for _, w := range workloads {
		byLevel[step(w).Level] = append(byLevel[step(w).Level], w)
	}
	var ordered [][]*workload
	for _, level := range slices.Sorted(maps.Keys(byLevel)) {
		ordered = append(ordered, byLevel[level])
	}
	return ordered
}

func down(w *workload) Step { return w.Down }
func up(w *workload) Step   { return w.Up }

func inParallel(workloads []*workload, f func(*workload)) {
	var wg sync.WaitGroup
	for _, w := range workloads {
		wg.Go(func() { f(w) })
	}
	wg.Wait()
}
