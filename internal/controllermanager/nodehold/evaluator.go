package nodehold

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// minRenewals is the shortest grace, in renewals, in which a meltdown shows
	// before its first node is due to be marked NotReady.
	minRenewals = 3
	// pollsPerRenewal dates each renewal closely enough for that. An event
	// handler would be exact, but would wake two goroutines for every renewal.
	pollsPerRenewal = 4
	// idleInterval keeps the metrics fresh while nothing is wrong.
	idleInterval = 30 * time.Second
)

// evaluator feeds a [hold.Monitor] from the caches, and turns its verdicts into
// the renewals that the controller is shown. It reads no clock.
type evaluator struct {
	cfg     Config
	leases  coordinationlisters.LeaseLister
	nodes   corelisters.NodeLister
	report  func(status)
	monitor *hold.Monitor

	leaseStates map[string]*leaseState
	serial      int64 // of the last renewal that was shown, for any node

	status          status
	evaluatedAt     time.Time
	evaluatedLeases int
	counted         map[string]bool
}

// leaseState is a node's renewals, as they came and as the controller was told.
type leaseState struct {
	renewTime time.Time
	seenAt    time.Time
	graceFrom time.Time // seenAt, or the end of a hold
	pending   bool      // the controller has yet to be shown a renewal
	serial    int64
	shownAt   time.Time
}

// status is the outcome of an evaluation.
type status struct {
	hold.Verdict
	grace time.Duration // as configured, or raised

	// held and dead count the late nodes that are still Ready, by their verdict.
	// notReady counts the workers that are not.
	held, dead, notReady int

	election types.UID
}

func newEvaluator(cfg Config, leases coordinationlisters.LeaseLister, nodes corelisters.NodeLister, report func(status)) *evaluator {
	return &evaluator{
		cfg: cfg, leases: leases, nodes: nodes, report: report,
		monitor: hold.NewMonitor(hold.Config{}), leaseStates: map[string]*leaseState{},
	}
}

// observe takes any change of renewTime for a renewal: the node's clock is not trusted.
func (e *evaluator) observe(lease *coordinationv1.Lease, now time.Time) *leaseState {
	var renewTime time.Time
	if lease.Spec.RenewTime != nil {
		renewTime = lease.Spec.RenewTime.Time
	}
	l, known := e.leaseStates[lease.Name]
	if !known {
		l = &leaseState{}
		e.leaseStates[lease.Name] = l
	}
	if !known || !l.renewTime.Equal(renewTime) {
		l.renewTime, l.seenAt, l.graceFrom, l.pending = renewTime, now, now, true
	}
	return l
}

// show returns a number that has grown since the last call if the node's grace
// is to start again.
func (e *evaluator) show(lease *coordinationv1.Lease, now time.Time) int64 {
	l := e.observe(lease, now)
	// A held node's grace is restarted only as it runs out, so that a node
	// which is let go early is NotReady no later than it would have been.
	runningOut := now.Sub(l.shownAt) >= min(e.cfg.Grace, e.cfg.StartupGrace)-e.status.Renewal/2
	if e.evaluatedAt.IsZero() || runningOut && now.Sub(e.evaluatedAt) >= e.status.Renewal/20 {
		e.evaluate(now)
	}
	// One node's long lease must not lengthen another's grace.
	grace := e.status.grace
	if own := leaseDuration(lease); own > 0 {
		grace = min(grace, minRenewals*own/4)
	}
	tooSoon := l.shownAt.Before(l.graceFrom.Add(grace - e.cfg.Grace))

	if l.pending || tooSoon || runningOut && e.monitor.Node(lease.Name, now) == hold.NodeHeld {
		e.serial++
		l.serial, l.shownAt, l.pending = e.serial, now, false
	}
	return l.serial
}

func leaseDuration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// poll notes the renewals, and evaluates only if there may be something to report.
// Nothing rests on that guess: show evaluates before any node is marked NotReady.
func (e *evaluator) poll(now time.Time) status {
	leases, _ := e.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	late := 0
	for _, lease := range leases {
		if now.Sub(e.observe(lease, now).seenAt) >= hold.LateAfter(e.status.Renewal) {
			late++
		}
	}
	few := late < 2 || float64(late) < e.cfg.FailureFraction*float64(e.status.Counted)/2
	if few && !e.status.Phase.Held() && len(leases) == e.evaluatedLeases && now.Sub(e.evaluatedAt) < idleInterval {
		e.monitor.Ping(hold.Exchange{Sent: now, Received: now})
		return e.status
	}
	return e.evaluate(now)
}

// evaluate brings the status up to date.
func (e *evaluator) evaluate(now time.Time) status {
	recorded := readRecord(e.leases, e.cfg)
	exchange := hold.Exchange{Sent: now, Received: now}
	e.monitor.ObserveLeases(hold.LeaseList{Exchange: exchange, Leases: e.readLeases(now)})
	grace := max(e.cfg.Grace, minRenewals*e.monitor.Renewal())
	if len(e.leaseStates) == 0 {
		grace = e.cfg.Grace
	}
	e.monitor.Configure(hold.Config{
		Grace: grace, FailureFraction: e.cfg.FailureFraction, PartialTimeout: e.cfg.PartialTimeout, CountNotReady: true,
	})

	if e.evaluatedAt.IsZero() && !recorded.since.IsZero() {
		e.monitor.Inherit(recorded.since, recorded.partialSince, now)
		e.status.Since = recorded.since
	}
	e.evaluatedAt, e.evaluatedLeases = now, len(e.leaseStates)
	notReady := e.count()
	nodes := make(map[string]hold.Node, len(e.counted))
	for name, counts := range e.counted {
		nodes[name] = hold.Node{Worker: counts, Workload: counts}
	}
	e.monitor.ObserveNodes(hold.NodeList{Exchange: exchange, Nodes: nodes})
	e.monitor.SetOverrides(recorded.overrides)

	verdict := e.monitor.Decide(now)
	if verdict.SeenAt.IsZero() { // A released hold has ended, and the monitor starts afresh.
		e.status.Since = time.Time{}
		return e.evaluate(now)
	}
	if e.status.Held() && !verdict.Held() {
		for _, l := range e.leaseStates {
			l.pending, l.graceFrom = true, now
		}
	}
	e.status = status{Verdict: verdict, grace: grace, election: recorded.uid}
	e.countVerdicts(notReady, now)
	e.report(e.status)
	return e.status
}

func (e *evaluator) readLeases(now time.Time) []hold.Lease {
	leases, _ := e.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	read := make([]hold.Lease, len(leases))
	present := make(map[string]bool, len(leases))
	for i, lease := range leases {
		l := e.observe(lease, now)
		read[i] = hold.Lease{Node: lease.Name, RenewTime: l.renewTime, Seen: l.seenAt, Duration: leaseDuration(lease)}
		present[lease.Name] = true
	}
	maps.DeleteFunc(e.leaseStates, func(name string, _ *leaseState) bool { return !present[name] })
	return read
}

// count works out which nodes count, and returns since when each of the workers
// that have been marked NotReady has been so.
//
// A node that was NotReady before the hold died on its own. One that the hold has
// let go still counts, or the nodes that are left would pass for single deaths.
// When none is left, the hold has nothing more to protect, and ends.
func (e *evaluator) count() (notReady map[string]time.Time) {
	nodes, _ := e.nodes.List(labels.Everything()) // a cache does not fail
	e.counted, notReady = make(map[string]bool, len(nodes)), map[string]time.Time{}
	protecting := false
	for _, node := range nodes {
		if !hold.ReadNode(node).Worker {
			continue
		}
		if at, ok := notReadySince(node); ok {
			notReady[node.Name] = at
			continue
		}
		e.counted[node.Name] = true
		protecting = protecting || e.monitor.Late(node.Name)
	}
	if since := e.status.Since; protecting && !since.IsZero() {
		for name, at := range notReady {
			e.counted[name] = at.Unix() >= since.Unix()
		}
	}
	return notReady
}

func notReadySince(node *corev1.Node) (time.Time, bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionUnknown
		}
	}
	return time.Time{}, false
}

func (e *evaluator) countVerdicts(notReady map[string]time.Time, now time.Time) {
	e.status.notReady = len(notReady)
	if !e.status.Phase.Held() {
		return
	}
	for name, counts := range e.counted {
		if _, gone := notReady[name]; !counts || gone || !e.monitor.Late(name) {
			continue
		}
		switch e.monitor.Node(name, now) {
		case hold.NodeHeld:
			e.status.held++
		case hold.KubeletDead:
			e.status.dead++
		default:
		}
	}
}
