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

	"github.com/holdfast-k8s/holdfast/internal/heartbeat"
)

const (
	// minRenewals is the shortest grace, in renewals, in which a meltdown shows
	// before its first node is due to be marked.
	minRenewals = 3
	// glancesPerRenewal dates each renewal closely enough for that. An event
	// handler would be exact, but waking it for each costs several percent of a
	// resting controller manager's CPU.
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
	monitor *heartbeat.Monitor

	pulses map[string]*pulse
	beats  int64 // shown so far, over all nodes

	status         status
	reviewedAt     time.Time
	reviewedLeases int
	counted        map[string]bool
	testimony      testimony

	// A hold that the last leader left is resumed at resumeAt, when the nodes
	// that are still silent have had time to be late again.
	inherited leaseRecord
	resumeAt  time.Time
}

// pulse is a node's renewals, as they came and as the controller was told.
type pulse struct {
	renewTime time.Time
	seenAt    time.Time
	owed      bool // the controller has yet to be shown a renewal
	beat      int64
	shownAt   time.Time
}

func newJudge(cfg Config, leases coordinationlisters.LeaseLister, nodes corelisters.NodeLister, report func(status)) *judge {
	return &judge{
		cfg: cfg, leases: leases, nodes: nodes, report: report,
		monitor: heartbeat.NewMonitor(heartbeat.Config{}),
		pulses:  map[string]*pulse{},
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
		p.renewTime, p.seenAt, p.owed = renewTime, now, true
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
	tooSoon := p.shownAt.Before(p.seenAt.Add(j.status.grace - j.cfg.Grace))

	if p.owed || tooSoon || runningOut && j.spares(lease.Name) {
		j.beats++
		p.beat, p.shownAt, p.owed = j.beats, now, false
	}
	return p.beat
}

func (j *judge) spares(node string) bool {
	switch s := j.status; {
	case s.released:
		return false
	case s.Reconnecting, s.Phase == heartbeat.Total:
		return true
	case !s.Phase.Held(), j.testimony.dead(node):
		return false
	default:
		return s.Phase != heartbeat.GaveWay || j.testimony.alive(node)
	}
}

// glance notes the renewals, and reviews only if there may be something to report.
// Nothing rests on that guess: show has a review before any node is marked.
func (j *judge) glance(now time.Time) status {
	leases, _ := j.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	late := 0
	for _, lease := range leases {
		if now.Sub(j.see(lease, now).seenAt) >= heartbeat.LateAfter(j.status.Renewal) {
			late++
		}
	}
	few := late < 2 || float64(late) < j.cfg.FailureFraction*float64(j.status.Counted)/2
	if few && !j.status.Phase.Held() && len(leases) == j.reviewedLeases && now.Sub(j.reviewedAt) < quietReview {
		j.monitor.Ping(heartbeat.Exchange{Sent: now, Received: now})
		return j.status
	}
	return j.review(now)
}

// review brings the status up to date.
func (j *judge) review(now time.Time) status {
	recorded := readRecord(j.leases, j.cfg)
	exchange := heartbeat.Exchange{Sent: now, Received: now}
	j.monitor.Observe(heartbeat.Look{Exchange: exchange, Leases: j.readLeases(now)})
	grace := max(j.cfg.Grace, minRenewals*j.monitor.Renewal())
	if len(j.pulses) == 0 {
		grace = j.cfg.Grace
	}
	j.monitor.Configure(heartbeat.Config{
		Grace: grace, FailureFraction: j.cfg.FailureFraction, PartialTimeout: j.cfg.PartialTimeout, CountMarked: true,
	})

	if j.reviewedAt.IsZero() && !recorded.since.IsZero() {
		j.inherited, j.resumeAt = recorded, now.Add(heartbeat.LateAfter(j.monitor.Renewal()))
		j.status.Since = recorded.since
	}
	j.reviewedAt, j.reviewedLeases = now, len(j.pulses)
	marked := j.count()
	j.monitor.Count(heartbeat.Census{Exchange: exchange, Counted: j.counted})
	if !j.resumeAt.IsZero() && !now.Before(j.resumeAt) {
		j.monitor.Resume(j.inherited.since, j.inherited.partialSince)
		j.resumeAt = time.Time{}
	}

	before := j.status
	s := status{Verdict: j.monitor.Decide(now), grace: grace, election: recorded.uid}
	if s.resuming = !j.resumeAt.IsZero(); s.resuming {
		s.Phase, s.Since, s.PartialSince = heartbeat.Total, j.inherited.since, j.inherited.partialSince
	}
	s.released = s.Phase.Held() && recorded.releases(s.Since)
	j.status = s

	if before.Phase.Held() && !before.released && (!s.Phase.Held() || s.released) {
		for _, p := range j.pulses {
			p.owed = true // a fresh grace
		}
	}
	if !s.Phase.Held() {
		j.testimony = testimony{}
	}
	j.tally(marked)
	j.report(j.status)
	return j.status
}

func (j *judge) readLeases(now time.Time) []heartbeat.Lease {
	leases, _ := j.leases.Leases(corev1.NamespaceNodeLease).List(labels.Everything()) // a cache does not fail
	read := make([]heartbeat.Lease, len(leases))
	present := make(map[string]bool, len(leases))
	for i, lease := range leases {
		p := j.see(lease, now)
		read[i] = heartbeat.Lease{
			Node: lease.Name, RenewTime: p.renewTime, Seen: p.seenAt,
			Duration: time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second,
		}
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
		if !heartbeat.Worker(node.Labels) {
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

func (j *judge) tally(marked map[string]time.Time) {
	j.status.marked = len(marked)
	if !j.status.Phase.Held() {
		return
	}
	for name, counts := range j.counted {
		if _, gone := marked[name]; !counts || gone || !j.monitor.Late(name) {
			continue
		}
		if j.spares(name) {
			j.status.spared++
		} else if j.testimony.dead(name) {
			j.status.dead++
		}
	}
}
