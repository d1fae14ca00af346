package nodehold

import (
	"cmp"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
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

// evaluator feeds a [hold.Evaluator] from the caches, and turns its verdicts into
// the renewals that the controller is shown. It reads no clock.
type evaluator struct {
	cfg    Config
	caches Caches
	role   func() Role
	report func(*status, time.Time)
	rules  *hold.Evaluator

	leaseStates map[string]*leaseState
	serial      int64 // of the last renewal that was shown, for any node

	status      *status
	evaluatedAt time.Time
	targetsAt   time.Time // zero while there are none
	releasedAt  time.Time // when this process first saw the release annotation
	wroteAt     time.Time // of the actuator's last write, which the caches may not show yet
}

// leaseState is a node's renewals, as they came and as the controller was told.
type leaseState struct {
	renewTime  time.Time
	seenAt     time.Time
	period     time.Duration // as the lease declares it
	heartbeat  time.Time     // of the node's Ready condition
	heartbeats int           // that have stood in for a renewal
	// abandoned means that at the last evaluation it was overdue, and its node NotReady or deleted.
	abandoned bool

	pending  bool // the controller has yet to be shown a renewal
	extended bool // it has been shown one that the node did not make
	serial   int64
	shownAt  time.Time
}

func (l *leaseState) overdue(now time.Time) bool { return now.Sub(l.seenAt) > l.period+l.period/10 }

// status is the outcome of an evaluation. It is not changed afterwards.
type status struct {
	hold.Plan
	role     Role
	grace    time.Duration // as configured, or raised
	election types.UID
	at       time.Time
	// history is the annotation as it was read. late is zero without a hold.
	history string
	late    incident.Summary

	// roomSince is since when a connected node can take pods. It is zero while none can.
	roomSince time.Time
	// notReady counts the workers that have been marked so.
	notReady int
	// leftovers are the renewing nodes that still have a hold's taint or condition.
	leftovers []string
	// badOverrides are the nodes whose override annotation means nothing.
	badOverrides []string
	// settled means that only a renewal, or the lack of one, can change anything.
	settled bool
}

func newEvaluator(cfg Config, caches Caches, role func() Role, report func(*status, time.Time)) *evaluator {
	if role == nil {
		role = func() Role { return Leader }
	}
	first := &status{role: Paused}
	first.Renewal = hold.DefaultRenewal
	return &evaluator{
		cfg: cfg, caches: caches, role: role, report: report,
		rules: hold.NewEvaluator(hold.Config{}), leaseStates: map[string]*leaseState{}, status: first,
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
		l.renewTime, l.seenAt, l.pending, l.extended = renewTime, now, true, false
		l.period = cmp.Or(leaseDuration(lease)/4, hold.DefaultRenewal)
	}
	return l
}

// show returns a number that has grown since the last call if the node's grace
// is to start again.
func (e *evaluator) show(lease *coordinationv1.Lease, now time.Time) int64 {
	l := e.observe(lease, now)
	// A held node's grace is restarted only as it runs out. Most dead nodes are known
	// before that, and the controller marks them just as it would without a hold.
	runningOut := now.Sub(l.shownAt) >= min(e.cfg.Grace, e.cfg.StartupGrace)-e.status.Renewal/2
	if e.evaluatedAt.IsZero() || runningOut && !l.abandoned && now.Sub(e.evaluatedAt) >= e.status.Renewal/20 {
		e.evaluate(now)
	}
	// One node's long lease must not lengthen another's grace.
	tooSoon := l.shownAt.Before(l.seenAt.Add(min(e.status.grace, minRenewals*l.period) - e.cfg.Grace))
	held := runningOut && e.status.Nodes[lease.Name].Held

	if l.pending || tooSoon || held {
		e.serial++
		l.serial, l.shownAt, l.pending, l.extended = e.serial, now, false, l.extended || held && !l.pending
	}
	return l.serial
}

// mustMark reports whether a node is due to be marked NotReady, and the controller
// would do so too late because a hold has restarted its grace, or slows it down.
func (e *evaluator) mustMark(node string, now time.Time) bool {
	v, late := e.status.Nodes[node]
	lease, err := e.caches.nodeLeases().Get(node)
	return late && !v.Held && !now.Before(v.DueAt) && err == nil &&
		(e.observe(lease, now).extended || e.cfg.ByPolicy && e.status.Phase.Held())
}

func leaseDuration(lease *coordinationv1.Lease) time.Duration {
	return time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// poll notes the renewals, and evaluates only if something may have changed.
func (e *evaluator) poll(now time.Time) *status {
	leases, known := list(e.caches.nodeLeases()), len(e.leaseStates)
	idle := e.status.settled && e.role() == e.status.role && len(leases) == known && now.Sub(e.evaluatedAt) < idleInterval && now.Sub(e.wroteAt) > e.status.Renewal
	recorded := readRecord(e.caches.Leases, e.cfg)
	idle = idle && !now.Before(recorded.HoldUntil) && recorded.history == e.status.history
	for _, lease := range leases {
		l := e.observe(lease, now)
		idle = idle && l.overdue(now) == l.abandoned
	}
	if idle {
		e.rules.Idle(now)
		return e.status
	}
	return e.evaluate(now)
}

// evaluate brings the status up to date.
func (e *evaluator) evaluate(now time.Time) *status {
	role := e.role()
	if role == Paused {
		e.rules.Pause()
		paused := *e.status
		paused.role, paused.settled, e.status = Paused, false, &paused
		e.report(e.status, now)
		return e.status
	}

	recorded := readRecord(e.caches.Leases, e.cfg)
	if e.evaluatedAt.IsZero() && !recorded.Since.IsZero() {
		e.rules.Inherit(recorded.Since, recorded.partialSince)
	}
	// The annotation releases only the hold that the operator saw, and no planned one.
	if !recorded.released || now.Before(recorded.HoldUntil) || !e.evaluatedAt.IsZero() && recorded.Since.Unix() != e.status.Since.Unix() {
		e.releasedAt = time.Time{}
	} else if e.releasedAt.IsZero() {
		e.releasedAt = now
	}

	s := &status{role: role, election: recorded.uid, at: now, history: recorded.history}
	overrides := hold.Overrides{HoldUntil: recorded.HoldUntil, ReleasedAt: e.releasedAt}
	snapshot := hold.Snapshot{Nodes: e.caches.ReadNodes(), Leases: e.readLeases(now), Overrides: overrides}
	s.grace = raisedGrace(e.cfg.Grace, snapshot.Leases)
	e.rules.Configure(hold.Config{Grace: s.grace, FailureFraction: e.cfg.FailureFraction, PartialTimeout: e.cfg.PartialTimeout})
	s.Plan, e.evaluatedAt = e.rules.Evaluate(snapshot, now), now
	if e.refreshTargets(s.Renewal, now) {
		s.Plan = e.rules.Evaluate(snapshot, now)
	}

	if since := cmp.Or(s.Since, e.status.Since); !since.IsZero() { // also as it ends, with the last node's mark
		s.late = incident.Summarize(e.rules.Standings(), since)
	}
	if !s.NowhereToRun {
		s.roomSince = cmp.Or(e.status.roomSince, now)
	}
	s.settled = !s.Phase.Held() && !e.rules.Probing()
	for _, node := range list(e.caches.Nodes) {
		v, listed := s.Nodes[node.Name]
		if !listed && bearsHold(node) {
			s.leftovers = append(s.leftovers, node.Name)
		}
		n := snapshot.Nodes[node.Name]
		if n.Worker && n.Marked() {
			s.notReady++
		}
		if n.Override == "" && node.Annotations[hold.OverrideAnnotation] != "" {
			s.badOverrides = append(s.badOverrides, node.Name)
		}
		s.settled = s.settled && v.State != hold.NodeUnseen && len(s.leftovers) == 0
	}
	for name, l := range e.leaseStates {
		node, exists := snapshot.Nodes[name]
		l.abandoned = l.overdue(now) && (!exists || node.Marked())
	}
	e.status = s
	e.report(s, now)
	return s
}

// refreshTargets reads the pods only while a node is to be probed, and reports whether it did.
func (e *evaluator) refreshTargets(renewal time.Duration, now time.Time) bool {
	switch probing := e.cfg.Witness && e.rules.Probing(); {
	case probing && now.Sub(e.targetsAt) >= renewal/2:
		e.rules.SetTargets(e.caches.ReadTargets())
		e.targetsAt = now
		return true
	case !probing && !e.targetsAt.IsZero():
		e.rules.SetTargets(hold.Targets{})
		e.targetsAt = time.Time{}
	}
	return false
}

func (e *evaluator) readLeases(now time.Time) []hold.Lease {
	leases := list(e.caches.nodeLeases())
	read := make([]hold.Lease, len(leases))
	present := make(map[string]bool, len(leases))
	for i, lease := range leases {
		l := e.observe(lease, now)
		e.observeHeartbeat(lease.Name, l, now)
		renewTime := l.renewTime.Add(time.Duration(l.heartbeats)) // any change is a renewal
		read[i] = hold.Lease{Node: lease.Name, RenewTime: renewTime, Seen: l.seenAt, Duration: leaseDuration(lease)}
		present[lease.Name] = true
	}
	maps.DeleteFunc(e.leaseStates, func(name string, _ *leaseState) bool { return !present[name] })
	return read
}

// observeHeartbeat takes a kubelet's status for a renewal of its overdue lease, as the controller does.
func (e *evaluator) observeHeartbeat(name string, l *leaseState, now time.Time) {
	last := l.heartbeat
	l.heartbeat = time.Time{}
	if !l.overdue(now) {
		return
	}
	if node, err := e.caches.Nodes.Get(name); err == nil {
		if ready := nodeCondition(node, corev1.NodeReady); ready != nil {
			l.heartbeat = ready.LastHeartbeatTime.Time
		}
	}
	if !last.IsZero() && !last.Equal(l.heartbeat) {
		l.seenAt, l.extended = now, false
		l.heartbeats++
	}
}

// raisedGrace is at least minRenewals of what most leases declare.
func raisedGrace(grace time.Duration, leases []hold.Lease) time.Duration {
	if len(leases) == 0 {
		return grace
	}
	periods := make([]time.Duration, len(leases))
	for i, lease := range leases {
		periods[i] = cmp.Or(lease.Duration/4, hold.DefaultRenewal)
	}
	slices.Sort(periods)
	return max(grace, minRenewals*periods[len(periods)/2])
}
