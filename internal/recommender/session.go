package recommender

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
)

const (
	// goneLifetime is how long a deleted VPA may take to come back and find its history.
	goneLifetime = time.Hour
	// sideWorkers serve each lane but that of routine statuses.
	sideWorkers = 2
)

// A term is the work of one spell as leader.
//
// The client's rate limit serves requests in turn, so what is urgent waits for at most
// one request of each other worker, however long their queues are.
type term struct {
	*Recommender
	log   klog.Logger
	store checkpoint.Store
	usage atomic.Pointer[cluster.Usage]

	mu       sync.Mutex
	subjects map[cache.ObjectName]*subject

	// loads has one key, since all VPAs that wait are loaded together.
	loads                    *worker.Queue[struct{}]
	histories                *worker.Queue[cache.ObjectName]
	statuses, urgentStatuses *worker.Queue[cache.ObjectName]
	saves, urgentSaves       *worker.Queue[containerName]
	warnings                 *worker.Queue[warning]
}

type containerName struct {
	vpa  cache.ObjectName
	name string
}

func newTerm(ctx context.Context, r *Recommender) *term {
	t := &term{
		Recommender: r,
		log:         klog.FromContext(ctx),
		store:       checkpoint.Store{Client: r.client, Recommender: r.opts.Scope.Recommender},
		subjects:    map[cache.ObjectName]*subject{},
	}
	t.usage.Store(new(cluster.Usage))
	t.loads = cluster.NewQueue(1, t.load)
	t.histories = cluster.NewQueue(sideWorkers, t.fetchHistory)
	t.statuses = cluster.NewQueue(r.opts.StatusWorkers, t.writeStatus)
	t.urgentStatuses = cluster.NewQueue(sideWorkers, t.writeStatus)
	t.saves = cluster.NewQueue(sideWorkers, t.pacedSave())
	t.urgentSaves = cluster.NewQueue(sideWorkers, t.save)
	t.warnings = cluster.NewQueue(1, t.recordWarning)
	return t
}

func (t *term) run(ctx context.Context) {
	t.log.Info("Recommending", "vpas", len(t.view.VPAs()))
	// The checkpoints are read, and kills answered, while the metrics API takes its time.
	for _, name := range t.view.VPAs() {
		t.refresh(name)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, l := range []interface{ Run(context.Context) }{t.loads, t.histories, t.statuses, t.urgentStatuses, t.saves, t.urgentSaves, t.warnings} {
		wg.Go(func() { l.Run(ctx) })
	}
	wait.NonSlidingUntilWithContext(ctx, t.pass, t.opts.Interval)
}

func (t *term) pass(ctx context.Context) {
	began := time.Now()
	usage, err := t.client.Usage(ctx, t.opts.Scope.Namespace)
	if err != nil {
		t.fail(ctx, readingUsage, err)
	}
	t.usage.Store(&usage)

	for name, s := range t.allSubjects() {
		t.refresh(name)
		t.tend(name, s, time.Now())
	}
	t.metrics.passes.Observe(time.Since(began).Seconds())
}

// tend does for a subject what is due once in a pass.
func (t *term) tend(name cache.ObjectName, s *subject, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.goneSince.IsZero() {
		if now.Sub(s.goneSince) > goneLifetime {
			delete(t.subjects, name)
		}
		return
	}
	for container, c := range s.containers {
		switch expired := c.expired(now); {
		case expired && (c.revision == "" || c.readOnly || t.opts.ObserveOnly):
			delete(s.containers, container)
		case (expired || !c.unsavedSince.IsZero()) && !t.opts.ObserveOnly:
			t.saves.Add(containerName{name, container})
		}
	}
}

func (t *term) allSubjects() map[cache.ObjectName]*subject {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.subjects)
}

// subject returns nil for a VPA that this term has not seen.
func (t *term) subject(name cache.ObjectName) *subject {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subjects[name] == nil {
		if vpa := t.view.VPA(name); vpa != nil {
			t.subjects[name] = newSubject(vpa)
		}
	}
	return t.subjects[name]
}

// refresh brings a subject up to date, and has its status written if that changes it.
// killed are pods that the view may not have any more.
func (t *term) refresh(name cache.ObjectName, killed ...*cluster.Pod) {
	s := t.subject(name)
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stale := t.review(name, s, killed); {
	case stale && s.urgent:
		t.urgentStatuses.Add(name)
	case stale:
		t.statuses.Add(name)
	}
}

// review learns what is new, and reports whether s.status should be written to s.vpa.
// It needs s.mu.
func (t *term) review(name cache.ObjectName, s *subject, killed []*cluster.Pod) bool {
	seen := sight{now: time.Now(), usage: *t.usage.Load(), hold: t.view.Hold(name.Namespace)}
	vpa := t.view.VPA(name)
	if vpa == nil {
		if s.goneSince.IsZero() {
			s.goneSince = seen.now
		}
		return false
	}
	if s.loaded && vpa.Target != s.vpa.Target {
		t.wantHistory(name, s)
	}
	s.track(vpa, seen.now)
	seen.pods, seen.unsupported = t.view.Pods(vpa)
	if !s.loaded {
		t.loads.Add(struct{}{})
		return false
	}
	if errors.Is(seen.unsupported, cluster.ErrLookingUp) {
		return false
	}

	t.metrics.samples.Add(float64(s.learnUsage(seen)))
	for _, r := range s.learnKills(append(killed, seen.pods...), t.opts.Settings, seen.now) {
		t.metrics.kills.Inc()
		t.log.Info("Raising memory after an OOM kill", "vpa", name, "pod", r.pod, "container", r.container, "bytes", r.needed)
		// The updater may evict the pod at once, and the only record of the kill with it.
		if s.urgent = true; !t.opts.ObserveOnly {
			t.urgentSaves.Add(containerName{name, r.container})
		}
	}
	if seen.unsupported == nil {
		s.forgetPods(seen.now)
	}

	if t.opts.ObserveOnly {
		s.status = s.decide(s.status, seen, t.opts.Settings)
		return false
	}
	s.status = s.decide(vpa.Status, seen, t.opts.Settings)
	if vpa.ResourceVersion == s.overwritten {
		return false // The watch is about to bring what was written, and another refresh.
	}
	stale := s.status.Replaces(vpa.Status)
	s.urgent = s.urgent && stale
	return stale
}
