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
	// sideWorkers serve each queue but that of routine statuses.
	sideWorkers = 2
)

// A leaderSession is the state and work of one period as leader.
//
// The client's rate limit serves requests in turn, so what is urgent waits for at most
// one request of each other worker, however long their queues are.
type leaderSession struct {
	*Recommender
	log   klog.Logger
	store checkpoint.Store
	usage atomic.Pointer[cluster.Usage]

	mu     sync.Mutex
	states map[cache.ObjectName]*vpaState

	// loads has one key, since all VPAs that wait are loaded together.
	loads                    *worker.Queue[struct{}]
	histories                *worker.Queue[cache.ObjectName]
	statuses, urgentStatuses *worker.Queue[cache.ObjectName]
	saves, urgentSaves       *worker.Queue[containerName]
}

type containerName struct {
	vpa  cache.ObjectName
	name string
}

func newLeaderSession(ctx context.Context, r *Recommender) *leaderSession {
	l := &leaderSession{
		Recommender: r,
		log:         klog.FromContext(ctx),
		store:       checkpoint.Store{Client: r.client, Recommender: r.opts.Scope.Recommender},
		states:      map[cache.ObjectName]*vpaState{},
	}
	l.usage.Store(new(cluster.Usage))
	l.loads = cluster.NewQueue(1, l.load)
	l.histories = cluster.NewQueue(sideWorkers, l.fetchHistory)
	l.statuses = cluster.NewQueue(r.opts.StatusWorkers, l.writeStatus)
	l.urgentStatuses = cluster.NewQueue(sideWorkers, l.writeStatus)
	l.saves = cluster.NewQueue(sideWorkers, l.pacedSave())
	l.urgentSaves = cluster.NewQueue(sideWorkers, l.save)
	return l
}

func (l *leaderSession) run(ctx context.Context) {
	l.log.Info("Recommending", "vpas", len(l.view.VPAs()))
	// The checkpoints are read, and kills answered, while the metrics API takes its time.
	for _, name := range l.view.VPAs() {
		l.refresh(name)
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, queue := range []interface{ Run(context.Context) }{l.loads, l.histories, l.statuses, l.urgentStatuses, l.saves, l.urgentSaves} {
		wg.Go(func() { queue.Run(ctx) })
	}
	wait.NonSlidingUntilWithContext(ctx, l.pass, l.opts.Interval)
}

func (l *leaderSession) pass(ctx context.Context) {
	began := time.Now()
	usage, err := l.client.Usage(ctx, l.opts.Scope.Namespace)
	if err != nil {
		l.fail(ctx, readingUsage, err)
	}
	l.usage.Store(&usage)

	for name, s := range l.allStates() {
		l.refresh(name)
		l.sweep(name, s, time.Now())
	}
	l.metrics.passes.Observe(time.Since(began).Seconds())
}

// sweep forgets what has expired, and queues the checkpoints that are out of date.
func (l *leaderSession) sweep(name cache.ObjectName, s *vpaState, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.goneSince.IsZero() {
		if now.Sub(s.goneSince) > goneLifetime {
			delete(l.states, name)
		}
		return
	}
	for container, c := range s.containers {
		switch expired := c.expired(now); {
		case expired && (c.revision == "" || c.readOnly || l.opts.ObserveOnly):
			delete(s.containers, container)
		case (expired || !c.unsavedSince.IsZero()) && !l.opts.ObserveOnly:
			l.saves.Add(containerName{name, container})
		}
	}
}

func (l *leaderSession) allStates() map[cache.ObjectName]*vpaState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.states)
}

// state returns nil for a VPA that this session has not seen.
func (l *leaderSession) state(name cache.ObjectName) *vpaState {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.states[name] == nil {
		if vpa := l.view.VPA(name); vpa != nil {
			l.states[name] = newVPAState(vpa)
		}
	}
	return l.states[name]
}

// refresh updates a VPA's state, and has its status written if that changes it.
// killed are pods that the view may not have any more.
func (l *leaderSession) refresh(name cache.ObjectName, killed ...*cluster.Pod) {
	s := l.state(name)
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch stale := l.recompute(name, s, killed); {
	case stale && s.urgent:
		l.urgentStatuses.Add(name)
	case stale:
		l.statuses.Add(name)
	}
}

// recompute learns from new samples and kills, and reports whether s.status should be written to s.vpa.
// It needs s.mu.
func (l *leaderSession) recompute(name cache.ObjectName, s *vpaState, killed []*cluster.Pod) bool {
	snap := snapshot{now: time.Now(), usage: *l.usage.Load(), hold: l.view.Hold(name.Namespace)}
	vpa := l.view.VPA(name)
	if vpa == nil {
		if s.goneSince.IsZero() {
			s.goneSince = snap.now
		}
		return false
	}
	if s.loaded && vpa.Target != s.vpa.Target {
		l.queueHistory(name, s)
	}
	s.track(vpa, snap.now)
	snap.pods, snap.unsupported = l.view.Pods(vpa)
	if !s.loaded {
		l.loads.Add(struct{}{})
		return false
	}
	if errors.Is(snap.unsupported, cluster.ErrLookingUp) {
		return false
	}

	snap.hpa, snap.budget, snap.largestNode = l.view.HPAMetrics(vpa), l.view.Budget(vpa, snap.pods), l.view.LargestNode()

	l.forget(name, s, snap)
	l.metrics.samples.Add(float64(s.learnUsage(snap)))
	for _, r := range s.learnKills(append(killed, snap.pods...), l.opts.Settings, snap.now) {
		l.metrics.kills.Inc()
		l.log.Info("Raising memory after an OOM kill", "vpa", name, "pod", r.pod, "container", r.container, "bytes", r.needed)
		// The updater may evict the pod at once, and the only record of the kill with it.
		if s.urgent = true; !l.opts.ObserveOnly {
			l.urgentSaves.Add(containerName{name, r.container})
		}
	}
	if snap.unsupported == nil {
		s.forgetPods(snap.now)
	}

	if l.opts.ObserveOnly {
		s.status = s.decide(s.status, snap, l.opts.Settings)
		return false
	}
	s.status = s.decide(vpa.Status, snap, l.opts.Settings)
	if vpa.ResourceVersion == s.overwritten {
		return false // The watch is about to bring what was written, and another refresh.
	}
	stale := s.status.Replaces(vpa.Status)
	s.urgent = s.urgent && stale
	return stale
}

// forget drops what a reset or the end of a crash loop has made void. It needs s.mu.
func (l *leaderSession) forget(name cache.ObjectName, s *vpaState, snap snapshot) {
	if err := s.vpa.ResetProblem; err != nil {
		l.warnOnce(s, resetInvalid, "Nothing is reset: "+err.Error())
	} else {
		s.warned.Delete(resetInvalid)
	}
	for _, container := range s.reset(snap.now) {
		l.log.Info("Forgetting the history, as the VPA's annotation says", "vpa", name, "container", container)
	}
	for _, container := range s.endCrashLoops(snap.now) {
		l.log.Info("Lowering memory after a crash loop", "vpa", name, "container", container)
	}
}
