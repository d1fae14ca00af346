package hold

import (
	"iter"
	"time"
)

// Standing is how a node fares, for telling an operator. No verdict rests on it.
type Standing struct {
	Name, Zone string
	Late       bool
	// DueAt is when Kubernetes would mark it, and MarkedAt is as in [Node].
	DueAt, MarkedAt time.Time
	// Kept means that it was seen unmarked after Kubernetes would have marked it.
	Kept bool
	// LetGo means that its own verdict leaves it to Kubernetes.
	LetGo bool
}

func newStanding(name string, node Node, late bool, dueAt, seenAt time.Time) Standing {
	return Standing{
		Name: name, Zone: node.Zone, Late: late, DueAt: dueAt, MarkedAt: node.MarkedAt,
		Kept: late && !node.Marked() && !seenAt.Before(dueAt.Add(monitorPeriod)),
	}
}

// Standings returns the workers as of the last lists, in no order.
func (m *Monitor) Standings() iter.Seq[Standing] {
	return func(yield func(Standing) bool) {
		for name, n := range m.leases.nodes {
			dueAt := n.renewed.earliest.Add(m.cfg.Grace)
			if n.Worker && !yield(newStanding(name, n.Node, m.leases.late(n, m.cfg.Grace), dueAt, m.leases.nodesListedAt)) {
				return
			}
		}
	}
}

// Standings returns the workers and the late nodes as of the last evaluation, in no order.
func (e *Evaluator) Standings() iter.Seq[Standing] {
	return func(yield func(Standing) bool) {
		for name, r := range e.records {
			node, v := e.cluster.nodes[name], e.plan.Nodes[name]
			s := newStanding(name, node, r.late(), v.DueAt, e.monitor.leases.listedAt)
			// A marked node is never held, so this goes by what its verdict would be.
			wanted := v.Held || v.Exception == ExceptionMeltdown || v.State == NodeCutOff && v.Exception == ""
			s.Kept, s.LetGo = s.Kept && v.Held, !wanted
			if (node.Worker || s.Late) && !yield(s) {
				return
			}
		}
	}
}
