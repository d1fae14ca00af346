package nodehold

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// minRenewals is the shortest grace, in renewals, in which a meltdown shows
	// before its first node is due to be marked.
	minRenewals = 3
	// glancesPerRenewal dates each renewal closely enough for that. An event
	// handler would be exact, but would wake two goroutines for every renewal.
	glancesPerRenewal = 4
	// quietReview keeps the metrics fresh while nothing is wrong.
	quietReview = 30 * time.Second
)

// judge decides which nodes are spared. It reads caches and no clock.
type judge struct {
	cfg     Config
	leases  coordinationlisters.LeaseLister
	nodes   corelisters.NodeLister
	report  func(status)
	monitor *hold.Monitor

	pulses map[string]*pulse
	beats  int64 // shown so far, over all nodes

	status         status
	reviewedAt     time.Time
	reviewedLeases int
	counted        map[string]bool
	testimony      map[string]testimony

	// A hold that the last leader left is resumed at resumeAt, when the nodes
	// that are still silent have had time to be late again.
	inherited leaseRecord
	resumeAt  time.Time
}

// pulse is a node's renewals, as they came and as the controller was told.
type pulse struct {
	renewTime time.Time
	seenAt    time.Time
	graceFrom time.Time // that, or the end of a hold
	owed      bool      // the controller has yet to be shown a renewal
	beat      int64
	shownAt   time.Time
}

func newJudge(cfg Config, leases coordinationlisters.LeaseLister, nodes corelisters.NodeLister, report func(status)) *judge {
	return &judge{
		cfg: cfg, leases: leases, nodes: nodes, report: report,
		monitor:   hold.NewMonitor(hold.Config{}),
		pulses:    map[string]*pulse{},
		testimony: map[string]testimony{},
	}
}

// see takes any change of renewTime for a renewal: the node's clock is not trusted.
func (j *judge) see(lease *coordinationv1.Lease, now time.Time) *pulse {
	var renewTime time.Time
	if lease.Spec.RenewTime != nil {
		renewTime = lease.Spec.RenewTime.Time
	}
	p, known := j.pulses[lease.Name]
	if !known {
		p = &pulse{}
		j.pulses[lease.Name] = p
	}
	if !known || !p.renewTime.Equal(renewTime) {
		p.renewTime, p.seenAt, p.graceFrom, p.owed = renewTime, now, now, true
	}
	return p
}

// show returns a number that has grown since the last call if the node's grace
// is to start again.
func (j *judge) show(lease *coordinationv1.Lease, now time.Time) int64 {
	p := j.see(lease, now)
	// A held node's grace is restarted only as it runs out, so that a node
	// which is let go early is marked no later than it would have been.
	runningOut := now.Sub(p.shownAt) >= min(j.cfg.Grace, j.cfg.StartupGrace)-j.status.Renewal/2
	if j.reviewedAt.IsZero() || runningOut && now.Sub(j.reviewedAt) >= j.status.Renewal/20 {
		j.review(now)
	}
	// One node's long lease must not lengthen another's grace.
	grace := j.status.grace
	if own := leaseDuration(lease); own > 0 {
		grace = min(grace, minRenewals*own/4)
	}
	tooSoon := p.shownAt.Before(p.graceFrom.Add(grace - j.cfg.Grace))

	if p.owed || tooSoon || runningOut && j.spares(lease.Name, now) {
		j.beats++
		p.beat, p.shownAt, p.owed = j.beats, now, false
	}
	return p.beat
}

func leaseDuration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

func (j *judge) spares(node string, now time.Time) bool {
	switch s, heard := j.status, j.testimony[node]; {
	case s.released:
		return false
	case s.Reconnecting, s.Phase == hold.Total:
		return true
	case !s.Phase.Held():
		return false
	case now.Sub(heard.answeredAt) < s.grace: // which outlasts a kubelet's restart
		return true
	default:
		return s.Phase != hold.GaveWay && !heard.dead()
	}
}

// glance notes the renewals, and reviews only if there may be something to report.
// Nothing rests on that guess: show has a review before any node is marked.
func (j *judge) glance(now time.Time) status {
	leases, _ := j.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	late := 0
	for _, lease := range leases {
		if now.Sub(j.see(lease, now).seenAt) >= hold.LateAfter(j.status.Renewal) {
			late++
		}
	}
	few := late < 2 || float64(late) < j.cfg.FailureFraction*float64(j.status.Counted)/2
	if few && !j.status.Phase.Held() && len(leases) == j.reviewedLeases && now.Sub(j.reviewedAt) < quietReview {
		j.monitor.Ping(hold.Exchange{Sent: now, Received: now})
		return j.status
	}
	return j.review(now)
}

// review brings the status up to date.
func (j *judge) review(now time.Time) status {
	recorded := readRecord(j.leases, j.cfg)
	exchange := hold.Exchange{Sent: now, Received: now}
	j.monitor.ObserveLeases(hold.LeaseList{Exchange: exchange, Leases: j.readLeases(now)})
	grace := max(j.cfg.Grace, minRenewals*j.monitor.Renewal())
	if len(j.pulses) == 0 {
		grace = j.cfg.Grace
	}
	j.monitor.Configure(hold.Config{
		Grace: grace, FailureFraction: j.cfg.FailureFraction, PartialTimeout: j.cfg.PartialTimeout, CountNotReady: true,
	})

	if j.reviewedAt.IsZero() && !recorded.since.IsZero() {
		j.inherited, j.resumeAt = recorded, now.Add(hold.LateAfter(j.monitor.Renewal()))
		j.status.Since = recorded.since
	}
	j.reviewedAt, j.reviewedLeases = now, len(j.pulses)
	marked := j.count()
	j.monitor.ObserveNodes(hold.NodeList{Exchange: exchange, Counted: j.counted})
	if !j.resumeAt.IsZero() && !now.Before(j.resumeAt) {
		j.monitor.Resume(j.inherited.since, j.inherited.partialSince)
		j.resumeAt = time.Time{}
	}

	before := j.status
	s := status{Verdict: j.monitor.Decide(now), grace: grace, election: recorded.uid}
	if s.resuming = !j.resumeAt.IsZero(); s.resuming {
		s.Phase, s.Since, s.PartialSince = hold.Total, j.inherited.since, j.inherited.partialSince
	}
	s.released = s.Phase.Held() && recorded.releases(s.Since)
	if s.released && s.Phase == hold.Recovering {
		// There is nothing to wait for, and the release must not cover a relapse.
		j.monitor, j.status.Since = hold.NewMonitor(hold.Config{}), time.Time{}
		return j.review(now)
	}
	j.status = s

	if before.Phase.Held() && !before.released && (!s.Phase.Held() || s.released) {
		for _, p := range j.pulses {
			p.owed, p.graceFrom = true, now
		}
	}
	if !s.Phase.Held() {
		clear(j.testimony)
	}
	j.tally(marked, now)
	j.report(j.status)
	return j.status
}

func (j *judge) readLeases(now time.Time) []hold.Lease {
	leases, _ := j.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	read := make([]hold.Lease, len(leases))
	present := make(map[string]bool, len(leases))
	for i, lease := range leases {
		p := j.see(lease, now)
		read[i] = hold.Lease{Node: lease.Name, RenewTime: p.renewTime, Seen: p.seenAt, Duration: leaseDuration(lease)}
		present[lease.Name] = true
	}
	maps.DeleteFunc(j.pulses, func(name string, _ *pulse) bool { return !present[name] })
	return read
}

// count works out which nodes count, and returns the workers that are marked,
// with the time of that.
//
// A node that was marked before the hold died on its own. One that the hold has
// let go still counts, or the nodes that are left would pass for single deaths.
// When none is left, the hold has nothing more to protect, and ends.
func (j *judge) count() (marked map[string]time.Time) {
	nodes, _ := j.nodes.List(labels.Everything()) // a cache does not fail
	j.counted, marked = make(map[string]bool, len(nodes)), map[string]time.Time{}
	protecting := false
	for _, node := range nodes {
		if !hold.Worker(node.Labels) {
			continue
		}
		if at, ok := markedAt(node); ok {
			marked[node.Name] = at
			continue
		}
		j.counted[node.Name] = true
		protecting = protecting || j.monitor.Late(node.Name)
	}
	if since := j.status.Since; protecting && !since.IsZero() {
		for name, at := range marked {
			j.counted[name] = at.Unix() >= since.Unix()
		}
	}
	return marked
}

func markedAt(node *corev1.Node) (time.Time, bool) {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.LastTransitionTime.Time, c.Status == corev1.ConditionUnknown
		}
	}
	return time.Time{}, false
}

func (j *judge) tally(marked map[string]time.Time, now time.Time) {
	j.status.marked = len(marked)
	if !j.status.Phase.Held() {
		return
	}
	for name, counts := range j.counted {
		if _, gone := marked[name]; !counts || gone || !j.monitor.Late(name) {
			continue
		}
		if j.spares(name, now) {
			j.status.spared++
		} else if j.testimony[name].dead() {
			j.status.dead++
		}
	}
}
