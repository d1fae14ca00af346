package simulator

import (
	"net/netip"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// roundTrip is how long an answer takes, from a pod or from an API server.
const roundTrip = 5 * time.Millisecond

var services = []string{"web"}

// holdRecord is what the controller manager's Lease says of a hold.
type holdRecord struct{ since, partialSince time.Time }

// nodeHold is a model of package nodehold: it feeds a [hold.Evaluator], makes its
// probes, and carries out its plan.
type nodeHold struct {
	*manager
	evaluator *hold.Evaluator
	leases    []leaseState // by node
	snapshot  hold.Snapshot

	plan        hold.Plan
	evaluatedAt time.Duration
	roomSince   time.Duration // since when a connected node can take pods, while one can
	settled     bool          // only a renewal, or the lack of one, can change the plan

	// The targets as they were last set. Nil means none.
	podsByAddress map[netip.AddrPort]*pod
	nodesByName   map[string]*node
	targetsAt     time.Duration
	targetsStale  bool
	witnessRuns   bool
}

// leaseState is a node's renewals as the polls have seen them.
type leaseState struct {
	heartbeats int
	seenAt     time.Duration
	abandoned  bool // it was overdue and marked at the last evaluation
	extended   bool // the lifecycle controller has been shown a renewal that it did not make
}

func startNodeHold(m *manager) *nodeHold {
	h := &nodeHold{
		manager: m, evaluator: hold.NewEvaluator(m.rules()),
		snapshot: hold.Snapshot{Nodes: map[string]hold.Node{}}, nodesByName: map[string]*node{},
	}
	if !m.record.since.IsZero() {
		h.evaluator.Inherit(m.record.since, m.record.partialSince)
	}
	h.evaluate()
	m.process.every(m.timings.Renewal/4, m.timings.Renewal/4, h.poll)
	return h
}

func (h *nodeHold) lease(n *node) *leaseState {
	for len(h.leases) <= n.number {
		h.leases = append(h.leases, leaseState{heartbeats: -1})
	}
	l := &h.leases[n.number]
	if l.heartbeats != n.heartbeats {
		l.heartbeats, l.seenAt, l.extended = n.heartbeats, h.now, false
	}
	return l
}

func (h *nodeHold) overdue(l *leaseState) bool {
	return h.now-l.seenAt > h.timings.Renewal+h.timings.Renewal/10
}

func (h *nodeHold) poll() {
	idle := h.settled
	for _, n := range h.nodes {
		if n.registered {
			l := h.lease(n)
			idle = idle && h.overdue(l) == l.abandoned && h.nodesByName[n.name] != nil
		}
	}
	if idle {
		h.evaluator.Idle(h.time())
	} else {
		h.evaluate()
	}
	h.lifecycle.suspended = h.plan.Held() && (h.plan.Phase == hold.Total && h.plan.NowhereToRun || h.plan.Phase == hold.Recovering)
	if h.apiUp.now() {
		h.record = holdRecord{h.plan.Since, h.plan.PartialSince}
	}
}

// restartsGrace reports whether the lifecycle controller, which last saw a renewal of
// n at seenAt, is shown another.
func (h *nodeHold) restartsGrace(n *node, seenAt time.Duration) bool {
	if h == nil || !n.ready() || h.now-seenAt < h.timings.Grace-h.timings.Renewal/2 {
		return false
	}
	if h.now-h.evaluatedAt >= h.timings.Renewal/20 {
		h.evaluate()
	}
	held := h.plan.Nodes[n.name].Held
	h.lease(n).extended = h.lease(n).extended || held
	return held
}

func (h *nodeHold) nowhereToRun() bool { return h != nil && h.plan.NowhereToRun }

func (h *nodeHold) rolloutWaits(recreate bool) bool {
	return h != nil && (recreate || h.nowhereToRun()) && slices.ContainsFunc(h.pods, func(p *pod) bool {
		return p.node != nil && (h.plan.Nodes[p.node.name].Held || h.plan.Nodes[p.node.name].State == hold.NodeUnseen)
	})
}

func (h *nodeHold) evaluate() {
	s := &h.snapshot
	s.Leases = s.Leases[:0]
	for _, n := range h.nodes {
		if !n.registered {
			continue
		}
		l, read := h.lease(n), n.read()
		l.abandoned = h.overdue(l) && !n.ready()
		read.Drained = n.cordoned && !slices.ContainsFunc(n.pods, func(p *pod) bool { return !p.terminating })
		if known, ok := s.Nodes[n.name]; !ok || known != read {
			s.Nodes[n.name], h.nodesByName[n.name] = read, n
		}
		s.Leases = append(s.Leases, hold.Lease{Node: n.name, RenewTime: n.renewTime, Seen: epoch.Add(l.seenAt), Duration: 4 * h.timings.Renewal})
	}

	before := h.plan
	h.plan, h.evaluatedAt = h.evaluator.Evaluate(*s, h.time()), h.now
	if h.refreshTargets() {
		h.plan = h.evaluator.Evaluate(*s, h.time())
	}
	if h.plan.Held() != before.Held() || h.plan.Late != before.Late || h.plan.NowhereToRun != before.NowhereToRun || h.deployment.recreate {
		h.changed()
	}

	if before.NowhereToRun {
		h.roomSince = h.now
	}
	h.settled = !h.plan.Phase.Held() && !h.evaluator.Probing()
	for _, n := range h.nodes {
		v := h.plan.Nodes[n.name]
		if n.registered && v.State != hold.NodeUnseen && h.apiUp.now() {
			h.act(n, v)
		}
		h.settled = h.settled && v.State != hold.NodeUnseen && !n.heldTaint
	}
	if h.evaluator.Probing() && !h.witnessRuns {
		h.witnessRuns = true
		h.process.after(0, h.witness)
	}
}

// act carries out the verdict on n, which is zero if n renews.
func (h *nodeHold) act(n *node, v hold.NodeVerdict) {
	if v.State != "" && !v.Held && n.ready() && !h.time().Before(v.DueAt) && h.lease(n).extended {
		h.mark(n)
	}
	tainted := n.heldTaint && v.State != "" && n.ready() || v.Taint
	if tainted != n.heldTaint {
		n.heldTaint = tainted
		h.changed()
	}
	for _, p := range n.pods {
		switch {
		case !n.ready():
		case p.ready && slices.Contains(v.Remove, p.id):
			h.takeEndpoint(p)
			p.removedAt = h.now
		case p.removedByHold() && slices.Contains(v.Restore, p.id):
			h.setReady(p, true)
		case !p.ready && v.Taint && !h.plan.NowhereToRun:
			h.evictStranded(p, max(v.DueAt.Sub(epoch), h.roomSince, p.createdAt))
		}
	}
}

// evictStranded deletes an unready pod of a held node when Kubernetes would have.
func (h *nodeHold) evictStranded(p *pod, since time.Duration) {
	if p.removedByHold() {
		since = max(since, p.removedAt)
	}
	if h.now-since >= h.timings.Partial {
		h.deletePod(p)
	}
}
