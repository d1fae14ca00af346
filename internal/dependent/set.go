package dependent

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/flowcontrol"
)

// Set is the dependents of one tenant. Its methods must not run concurrently.
type Set struct {
	host      *Host
	tenant    string
	observer  Observer
	workloads []*workload
	changed   signal
}

// Set returns the dependents of a tenant. The caller must Close it.
func (h *Host) Set(tenant types.NamespacedName, dependents []Dependent, observer Observer) *Set {
	s := &Set{host: h, tenant: tenant.Name, observer: observer, changed: newSignal()}
	for _, d := range dependents {
		name := cache.NewObjectName(tenant.Namespace, strings.ReplaceAll(d.Name, TenantPlaceholder, tenant.Name))
		w := &workload{Dependent: d, target: target{d.Kind, name}, set: s, changed: newSignal()}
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
}

// Finding is what the workloads say of a hold.
type Finding struct {
	// Held means that a hold has at least one of them at zero.
	Held bool
	// Since is when that hold began. It is zero if dependency-watchdog began it.
	Since time.Time
	// GaveWay means that the first level of the way up is not among them.
	GaveWay bool
}

// Inspect looks for a hold that another process left. It writes nothing, is not
// rate limited, and passes over what it cannot read before ctx ends.
func (s *Set) Inspect(ctx context.Context) Finding {
	finding, _ := s.survey(ctx, nil, func(*workload, *snapshot) error { return nil })
	return finding
}

// Tidy removes leftover annotations from running workloads, whenever they change
// and at least every interval. It returns when it finds a hold, or ctx ends.
func (s *Set) Tidy(ctx context.Context, interval time.Duration) Finding {
	var retry time.Duration
	for {
		finding, failed := s.survey(ctx, s.host.tidying, func(w *workload, snap *snapshot) error {
			w.report(ctx, "reading", snap.stranded(s.tenant))
			return w.tidy(ctx, snap)
		})
		wait := interval
		if failed {
			retry = backoff(retry)
			wait = retry
		} else {
			retry = 0
		}
		// The pause gathers the many changes of a rollout.
		if finding.Held || sleep(ctx, time.Second) != nil || s.changed.wait(ctx, wait) != nil {
			return finding
		}
	}
}

func (s *Set) survey(ctx context.Context, limiter flowcontrol.RateLimiter, act func(*workload, *snapshot) error) (finding Finding, failed bool) {
	var mu sync.Mutex
	firstLevel, firstHeld := levels(s.workloads, up)[0], false
	together(s.workloads, func(w *workload) {
		snap, err := w.update(ctx, pace{limiter, w.Up.Timeout}, func(snap *snapshot) error { return act(w, snap) })
		w.report(ctx, "reading", err)

		mu.Lock()
		defer mu.Unlock()
		failed = failed || err != nil && !hopeless(err)
		if err == nil && snap.held(s.tenant) {
			finding.Held, firstHeld = true, firstHeld || slices.Contains(firstLevel, w)
			if since := snap.record.since(); since.After(finding.Since) {
				finding.Since = since
			}
		}
	})
	finding.GaveWay = finding.Held && !firstHeld && !failed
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
