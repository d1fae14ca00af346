package hold

import (
	"maps"
	"slices"
	"time"
)

// Evaluator gives a verdict on each node, for a caller that watches the leases and
// can probe the nodes. Its [Monitor] decides for the nodes without evidence. It is
// not safe for concurrent use.
//
// The caller calls Evaluate or Idle several times in each R, and Evaluate before a
// node is marked. While [Evaluator.Probing], it keeps the targets current, and makes
// the rounds that [Evaluator.Probes] returns. A caller that never sets targets gets
// no evidence.
type Evaluator struct {
	cfg      Config
	monitor  *Monitor
	evidence evidence

	records  map[string]*nodeRecord
	cluster  cluster
	probed   []string // the late nodes that are not marked, in order
	handBack handBack

	inherited *resumed // until the first evaluation
	plan      Plan
}

// nodeRecord is what is remembered of a node's present silence. A renewal resets it.
type nodeRecord struct {
	renewTime time.Time
	renewedAt time.Time
	renews    bool // a renewal has been seen, not only the lease

	lateSince time.Time // zero unless it is late
	aliveAt   time.Time // when it was last known to be cut off
	state     NodeState
	evidence  Evidence

	inMeltdown bool      // the Monitor's hold covers it
	graceUntil time.Time // the end of the grace that it got when that hold ended
	handedBack bool
}

func (r *nodeRecord) late() bool { return !r.lateSince.IsZero() }

// cluster is the last snapshot's nodes, and what follows from all of them.
type cluster struct {
	nodes          map[string]Node
	workloadRenews bool // a workload node is known to renew
	canTakePod     bool // such a node is also Ready, and neither cordoned nor leaving
}

// NewEvaluator returns an Evaluator that has seen nothing yet.
func NewEvaluator(cfg Config) *Evaluator {
	return &Evaluator{cfg: cfg, monitor: NewMonitor(cfg)}
}

// Configure changes the rules, keeping what has been seen and any hold.
func (e *Evaluator) Configure(cfg Config) {
	e.cfg = cfg
	e.monitor.Configure(cfg)
}

// Inherit continues the hold that another process recorded, with the [Verdict.Since]
// and [Verdict.PartialSince] that it had. Call it before the first evaluation.
func (e *Evaluator) Inherit(since, partialSince time.Time) {
	e.inherited, e.plan.Since = &resumed{since: since, partialSince: partialSince}, since
}

// SetTargets replaces the targets, and keeps what is known of those that stay.
func (e *Evaluator) SetTargets(targets Targets) { e.evidence.setTargets(targets) }

// Probing reports whether the last evaluation found a late node that is not marked.
func (e *Evaluator) Probing() bool { return len(e.probed) > 0 }

// Idle takes the place of an evaluation while no unmarked node is late and nothing is
// held. A longer pause than R between the two is taken for an outage of the API server.
func (e *Evaluator) Idle(now time.Time) { e.monitor.Ping(Exchange{Sent: now, Received: now}) }

// Pause says that evaluations stop for a while. Nobody knows what becomes of the late nodes
// meanwhile, so their evidence and the wait for handing them back begin anew.
func (e *Evaluator) Pause() {
	for _, name := range e.probed {
		e.records[name].lateSince, e.records[name].handedBack = time.Time{}, false
	}
	e.probed, e.handBack = nil, handBack{}
}

// Evaluate returns the plan for s, whose map it keeps until the next call.
func (e *Evaluator) Evaluate(s Snapshot, now time.Time) Plan {
	exchange := Exchange{Sent: now, Received: now}
	e.monitor.ObserveLeases(LeaseList{Exchange: exchange, Leases: e.trackRenewals(s)})
	if e.inherited != nil {
		e.monitor.Inherit(e.inherited.since, e.inherited.partialSince, now)
		e.inherited = nil
	}
	e.survey(s.Nodes, now)
	e.monitor.ObserveNodes(NodeList{Exchange: exchange, Nodes: e.weighEvidence(now)})
	e.monitor.SetOverrides(s.Overrides)
	share := e.monitor.Decide(now)

	plan := Plan{Verdict: share, Nodes: map[string]NodeVerdict{}}
	for name, r := range e.records {
		if r.late() {
			plan.Nodes[name] = e.decide(name, r, share, s.Overrides, now)
		} else if !r.renews {
			plan.Nodes[name] = NodeVerdict{State: NodeUnseen, DueAt: r.renewedAt.Add(e.cfg.Grace)}
		}
	}
	e.handBackOne(plan, now)
	e.plan = e.sumUp(plan, s.Overrides, now)
	return e.plan
}

// trackRenewals brings the records up to date, and returns the leases that have a node.
func (e *Evaluator) trackRenewals(s Snapshot) []Lease {
	first, known := e.records == nil, e.records
	e.records = make(map[string]*nodeRecord, len(s.Leases))
	leases := make([]Lease, 0, len(s.Leases))
	for _, lease := range s.Leases {
		node, exists := s.Nodes[lease.Node]
		if !exists {
			continue
		}
		r := known[lease.Node]
		if r == nil {
			r = &nodeRecord{renewTime: lease.RenewTime, renews: !first}
		} else if !r.renewTime.Equal(lease.RenewTime) {
			*r = nodeRecord{renewTime: lease.RenewTime, renews: true}
		}
		if !r.renews && node.Marked() { // It fell silent long before this process first saw it.
			lease.Seen = earlier(lease.Seen, node.MarkedAt.Add(-e.cfg.Grace))
		}
		r.renewedAt, e.records[lease.Node] = lease.Seen, r
		leases = append(leases, lease)
	}
	return leases
}

// survey finds the late nodes, and whether any other can do their work.
func (e *Evaluator) survey(nodes map[string]Node, now time.Time) {
	e.cluster, e.probed = cluster{nodes: withWorkloadNodes(nodes)}, e.probed[:0]
	taintedWorkers := 0
	for name, r := range e.records {
		node := e.cluster.nodes[name]
		switch {
		case !e.monitor.Late(name):
			r.lateSince = time.Time{}
			available := r.renews && node.Ready && !node.Cordoned && !node.Leaving
			if r.renews && node.Workload {
				e.cluster.workloadRenews, e.cluster.canTakePod = true, e.cluster.canTakePod || available
			} else if available && node.Worker {
				taintedWorkers++
			}
			continue
		case !r.late():
			r.lateSince, r.state, r.evidence = now, NodeUnknown, EvidenceNotProbed
			e.evidence.forget(name)
		}
		if !node.Marked() {
			e.probed = append(e.probed, name)
		}
	}
	slices.Sort(e.probed)
	// Where most pods run in tainted pools, the loss of the few other nodes is no total outage.
	e.cluster.workloadRenews = e.cluster.workloadRenews || taintedWorkers > len(e.probed)
}

// withWorkloadNodes takes the workers for them where every node has a taint.
func withWorkloadNodes(nodes map[string]Node) map[string]Node {
	for _, node := range nodes {
		if node.Workload {
			return nodes
		}
	}
	nodes = maps.Clone(nodes)
	for name, node := range nodes {
		node.Workload = node.Worker
		nodes[name] = node
	}
	return nodes
}

// weighEvidence gives each late node its state, which a marked one keeps. It returns
// the nodes for the Monitor, to which those that are known to be gone must not add.
func (e *Evaluator) weighEvidence(now time.Time) map[string]Node {
	var refusalsSince time.Time
	if e.cfg.PartialTimeout > 0 {
		refusalsSince = now.Add(-e.cfg.PartialTimeout)
	}
	for _, name := range e.probed {
		r, node := e.records[name], e.cluster.nodes[name]
		wait := now.Before(later(r.lateSince, r.aliveAt).Add(e.cfg.Grace))
		r.state, r.evidence = e.evidence.weigh(name, wait, refusalsSince)

		serving := r.evidence == EvidencePodsAnswer || r.evidence == EvidencePending ||
			r.evidence == EvidenceKubeletAnswers && slices.ContainsFunc(e.evidence.on(name).podAddresses, e.evidence.inDoubt)
		switch {
		case node.OutOfService, node.Leaving && !serving:
			r.state, r.evidence = NodeLeaving, EvidenceRemoved
		case node.Drained && !serving:
			r.state, r.evidence = NodeLeaving, EvidenceDrained
		case r.state == NodeCutOff:
			r.aliveAt = now
		}
	}

	nodes, cloned := e.cluster.nodes, false
	for name, r := range e.records {
		if r.state != NodeDead && r.state != NodeLeaving {
			continue
		}
		if !cloned {
			nodes, cloned = maps.Clone(nodes), true
		}
		delete(nodes, name)
	}
	return nodes
}
