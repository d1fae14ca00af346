package dependent

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"
)

// Set is the dependents of one tenant. Its methods must not run concurrently.
type Set struct {
	host      *Host
	tenant    types.NamespacedName
	observer  Observer
	workloads []*workload
	changed   signal
}

// Set returns the dependents of a tenant. The caller must Close it.
func (h *Host) Set(tenant types.NamespacedName, dependents []Dependent, observer Observer) *Set {
	s := &Set{host: h, tenant: tenant, observer: observer, changed: newSignal()}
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

// Finding is what the workloads say of a hold.
type Finding struct {
	// Held means that a hold has at least one of them lowered.
	Held bool
	// Since is when that hold began. It is zero if dependency-watchdog began it.
	Since time.Time
	// GaveWay means that some have RestoreOnGiveWay, and none of those is lowered.
	GaveWay bool
}

// Inspect looks for a hold that another process left. It writes nothing, is not
// rate limited, and passes over what it cannot read before ctx ends.
func (s *Set) Inspect(ctx context.Context) Finding {
	finding, _ := s.survey(ctx, nil, func(*workload, lever) error { return nil })
	return finding
}

// Tidy removes leftover annotations from running workloads, whenever they change
// and at least every interval. It returns when it finds a hold, or ctx ends.
func (s *Set) Tidy(ctx context.Context, interval time.Duration) Finding {
	var retry time.Duration
	for {
		finding, failed := s.survey(ctx, s.host.tidying, func(w *workload, l lever) error {
			w.report(ctx, "reading", l.stranded())
			return l.tidy(ctx)
		})
		wait := interval
		if failed {
			retry = backoff(retry)
			wait = retry
		} else {
			retry = 0
		}
		// The gap gathers the many changes of a rollout.
		if finding.Held || sleep(ctx, time.Second) != nil || s.changed.wait(ctx, wait) != nil {
			return finding
		}
	}
}

func (s *Set) survey(ctx context.Context, limiter flowcontrol.RateLimiter, act func(*workload, lever) error) (finding Finding, failed bool) {
	var mu sync.Mutex
	gaveWay := slices.ContainsFunc(s.workloads, func(w *workload) bool { return w.RestoreOnGiveWay })
	together(s.workloads, func(w *workload) {
		levers, err := w.update(ctx, pace{limiter, w.Up.Timeout}, func(l lever) error { return act(w, l) })
		w.report(ctx, "reading", err)

		mu.Lock()
		defer mu.Unlock()
		failed = failed || err != nil && !hopeless(err)
		for _, l := range levers {
			if !l.held() {
				continue
			}
			finding.Held, gaveWay = true, gaveWay && !w.RestoreOnGiveWay
			if since := l.since(); since.After(finding.Since) {
				finding.Since = since
			}
		}
	})
	finding.GaveWay = finding.Held && gaveWay && !failed
	return finding, failed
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

func together(workloads []*workload, f func(*workload)) {
	var wg sync.WaitGroup
	for _, w := range workloads {
		wg.Go(func() { f(w) })
	}
	wg.Wait()
}
