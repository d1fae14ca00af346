package hold

import (
	"cmp"
	"slices"
	"time"
)

const (
	// MaxProbes is the size of a round, and so bounds the open sockets.
	MaxProbes = 1000
	// comparisons is how many members of a group are probed beside one that fails.
	comparisons = 3
)

// ProbeTimeout is how long a probe waits. By default a lost SYN is sent once more,
// and the failures that prove a death end well within the grace.
func ProbeTimeout(renewal time.Duration) time.Duration {
	return min(renewal, DefaultRenewal) / 4
}

// Probes returns the next round: the addresses of late nodes that are due, and
// others to compare the failing ones with. It is empty while no node is late.
//
// The caller makes the probes, passes all results to [Evaluator.ObserveProbes], and
// evaluates before it asks again. Rounds must not overlap.
func (e *Evaluator) Probes(now time.Time) []Probe {
	// When more are due than fit, each node first gets the two probes that can show it to be
	// alive. Then the samples that can prove a death are finished, node by node, since
	// nodes are marked in turn. Other doubts follow, and last the checks of what is known.
	var first, samples, doubts, routine []*address
	timeout := ProbeTimeout(e.plan.Renewal)
	for _, name := range e.probed {
		n := e.evidence.on(name)
		addresses := n.podAddresses
		answering := slices.ContainsFunc(addresses, (*address).answers)
		if !answering && n.kubelet != nil {
			addresses = append(slices.Clip(addresses), n.kubelet)
		}
		tried := slices.ContainsFunc(addresses, func(a *address) bool { return a.outcome != 0 })
		suspectAt := suspectedAt(addresses)

		for i, a := range addresses {
			age, sampled := now.Sub(a.triedAt), i < sampleSize || a == n.kubelet
			inDoubt := tried && e.evidence.inDoubt(a) && (a.outcome != 0 || !answering)
			switch {
			case a.outcome == 0 && (!tried && i == 0 || tried && a == n.kubelet):
				first = append(first, a)
			case age < timeout:
			case inDoubt && sampled && !answering, a.answers() && a.triedAt.Before(suspectAt):
				samples = append(samples, a)
			case inDoubt:
				doubts = append(doubts, a)
			case age >= 2*timeout:
				routine = append(routine, a)
			}
		}
	}
	slices.SortStableFunc(doubts, func(a, b *address) int { return cmp.Compare(a.turn(), b.turn()) })
	slices.SortStableFunc(routine, func(a, b *address) int { return a.triedAt.Compare(b.triedAt) })

	r := round{Evaluator: e, added: map[*address]bool{}, compared: map[group]bool{}}
	for _, a := range slices.Concat(first, samples, doubts, routine) {
		if len(r.probes) > MaxProbes-2*comparisons-2 {
			break
		}
		r.addWithComparisons(a)
	}
	return r.probes
}

// turn orders the doubts. An address that has stopped answering is first, and then
// every node's third address comes before any node's fourth.
func (a *address) turn() int {
	if a.hasAnswered {
		return -1
	}
	return a.index
}

// suspectedAt is when an address that used to answer was last found failing, unless
// another has answered since. The node may have died, and older answers be out of date.
func suspectedAt(addresses []*address) time.Time {
	var failedAt, answeredAt time.Time
	for _, a := range addresses {
		if a.answers() {
			answeredAt = later(answeredAt, a.triedAt)
		} else if a.hasAnswered && a.unproven() {
			failedAt = later(failedAt, a.triedAt)
		}
	}
	if failedAt.After(answeredAt) {
		return failedAt
	}
	return time.Time{}
}

// round collects the probes of one round.
type round struct {
	*Evaluator
	probes   []Probe
	added    map[*address]bool
	compared map[group]bool
}

func (r *round) add(a *address) {
	if a != nil && !r.added[a] {
		r.added[a] = true
		r.probes = append(r.probes, a.Probe)
	}
}

// addWithComparisons adds all that [evidence.couldHaveAnswered] asks about a.
func (r *round) addWithComparisons(a *address) {
	r.add(a)
	if !a.unproven() {
		return
	}
	r.compareWith(a.siblings)
	if a.hasAnswered {
		r.compareWith(a.network)
		r.add(r.evidence.on(a.Node).kubelet)
	}
}

// compareWith adds the members of g that are most likely to answer: those that did
// last, and then those on renewing nodes, in turn.
func (r *round) compareWith(g group) {
	if r.compared[g] {
		return
	}
	r.compared[g] = true
	var answering, renewing []*address
	for _, a := range r.evidence.groups[g] {
		switch record := r.records[a.Node]; {
		case record == nil || !g.speaksFor(r.cluster.nodes[a.Node]):
		case a.answers():
			answering = append(answering, a)
		case !record.late():
			renewing = append(renewing, a)
		}
	}
	slices.SortStableFunc(answering, func(a, b *address) int { return b.triedAt.Compare(a.triedAt) })
	slices.SortStableFunc(renewing, func(a, b *address) int { return a.triedAt.Compare(b.triedAt) })
	best := slices.Concat(answering, renewing)
	for _, a := range best[:min(comparisons, len(best))] {
		r.add(a)
	}
}

// ObserveProbes records the results of a whole round, which began at started.
func (e *Evaluator) ObserveProbes(results []ProbeResult, started time.Time) {
	e.evidence.observe(results, started, &e.cluster)
}
