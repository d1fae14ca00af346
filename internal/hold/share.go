package hold

import (
	"math"
	"slices"
	"time"
)

// incidentAround returns the time up to which a node's silence is no part of the
// incident that is under way at t. Its nodes fell silent less than a window apart.
func (l *leaseTracker) incidentAround(t time.Time, cfg Config) time.Time {
	for _, silence := range slices.Backward(l.silences(cfg.Grace)) {
		if t.Sub(silence) >= cfg.window() {
			break
		}
		t = earlier(t, silence)
	}
	return t.Add(-cfg.window())
}

// lastIncident is incidentAround for the last node to have fallen silent by t.
func (l *leaseTracker) lastIncident(t time.Time, cfg Config) time.Time {
	for _, silence := range slices.Backward(l.silences(cfg.Grace)) {
		if !silence.After(t) {
			return l.incidentAround(silence, cfg)
		}
	}
	return time.Time{}
}

// silences are the last renewals of the late nodes that can count, in order.
func (l *leaseTracker) silences(grace time.Duration) []time.Time {
	if l.calmUnder(grace) {
		return nil
	}
	var times []time.Time
	for _, n := range l.nodes {
		if n.counts() && l.late(n, grace) {
			times = append(times, n.renewed.earliest)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

// summary sums up the last lease list. Nodes of earlier incidents are only in marked.
type summary struct {
	at     time.Time // when it was requested
	period time.Duration

	late, counted      int
	unmarked           int // of the late
	quorum             int // late nodes that make a meltdown
	workload, renewing int // workload nodes, and those of them that are not late

	marked, notYetReady int // as in Verdict
	silent              int // late leases, counted or not, that are not known to be marked
	unchecked           int // leases that are newer than the node list

	allLateAt      time.Time // when every lease, counted or not, is late
	excludedLateAt time.Time // when the last of the uncounted leases that are late became so

	lateSince    []time.Time // the earliest that each late node can have been so, in order
	lastLateAt   time.Time   // when the last of them became so
	firstSilence span        // the oldest last renewal among the unmarked ones, or at
	lastSilence  time.Time   // the newest
	scaleDownBy  time.Time   // the deadline that the first of them sets
	upcoming     []time.Time // when each other counted node will be late, in order

	paceKnown bool // the late nodes are not just slower than their leases say
	slowSeen  bool // some node has seemed to be
}

// calmSummary is that of lists in which no lease is late, and which no cutoff can change.
// At rest it spares a pass over all nodes for each decision.
type calmSummary struct {
	summary
	grace time.Duration
}

func (l *leaseTracker) calmUnder(grace time.Duration) bool {
	return l.calm != nil && l.calm.grace == grace
}

// summarize leaves out the nodes that had fallen silent by cutoff.
func (l *leaseTracker) summarize(cfg Config, cutoff time.Time) summary {
	if l.calmUnder(cfg.Grace) {
		sum := l.calm.summary
		sum.quorum = sum.share(cfg.FailureFraction)
		return sum
	}
	sum := summary{at: l.listedAt, period: l.period, firstSilence: span{l.listedAt, l.listedAt}}
	anyLate := false
	for _, n := range l.nodes {
		lateAt := n.lateAt(cfg.Grace)
		late := !lateAt.After(l.listedAt)
		anyLate = anyLate || late
		sum.allLateAt = later(sum.allLateAt, lateAt)
		if !n.checked {
			sum.unchecked++
		}
		switch {
		case !n.Worker:
		case late && n.Marked():
			sum.marked++
		case !late && !n.Ready && (n.Marked() || n.returned):
			sum.notYetReady++
		}
		if late && !n.renewed.earliest.After(cutoff) {
			continue
		}
		if late && !n.Marked() {
			sum.silent++
		}
		if n.Workload && !n.leftToKubernetes() {
			sum.workload++
			if !late {
				sum.renewing++
			}
		}
		switch {
		case n.counts():
			sum.count(n, lateAt, late)
		case late:
			sum.excludedLateAt = later(sum.excludedLateAt, lateAt)
		}
	}
	slices.SortFunc(sum.upcoming, time.Time.Compare)
	slices.SortFunc(sum.lateSince, time.Time.Compare)
	sum.scaleDownBy = sum.firstSilence.earliest.Add(ScaleDownWithin(cfg.Grace))
	sum.quorum = sum.share(cfg.FailureFraction)
	if !anyLate {
		l.calm = &calmSummary{sum, cfg.Grace}
	}
	return sum
}

func (sum *summary) count(n *node, lateAt time.Time, late bool) {
	sum.counted++
	sum.paceKnown = sum.paceKnown || n.interval.punctual || late && n.interval.assumed() > n.interval.declared
	sum.slowSeen = sum.slowSeen || n.interval.repeats > 0 || !late && sum.at.After(n.dueAt())
	if !late {
		sum.upcoming = append(sum.upcoming, lateAt)
		return
	}
	sum.late++
	sum.lateSince = append(sum.lateSince, earlier(lateAt, n.renewed.earliest.Add(LateAfter(n.interval.assumed()))))
	sum.lastLateAt = later(sum.lastLateAt, lateAt)
	if !n.Marked() {
		sum.unmarked++
		sum.firstSilence = span{earlier(sum.firstSilence.earliest, n.renewed.earliest), earlier(sum.firstSilence.latest, n.renewed.latest)}
		sum.lastSilence = later(sum.lastSilence, n.renewed.latest)
	}
}

// share is that fraction of the counted nodes. One silent node is a dead node,
// however small the cluster.
func (sum summary) share(fraction float64) int {
	// The epsilon keeps 0.6 of 5 at 3, which floating point makes 3.0000000000000004.
	return max(2, int(math.Ceil(fraction*float64(sum.counted)-1e-9)))
}

func (sum summary) meltdown() bool { return sum.late >= sum.quorum }

// onset is the earliest that a meltdown can have begun.
func (sum summary) onset() time.Time { return sum.lateSince[sum.quorum-1] }

// partial reports whether enough nodes renew for traffic to have somewhere to go.
func (sum summary) partial() bool { return sum.renewing > 0 && 5*sum.renewing >= sum.workload }

// allMarked reports whether a controller manager has no harm left to do.
func (sum summary) allMarked() bool { return sum.late > 0 && sum.unmarked == 0 }

// earliestMeltdown is when a quorum is late if no lease is renewed again.
func (sum summary) earliestMeltdown() (time.Time, bool) {
	missing := sum.quorum - sum.late
	if missing < 1 || missing > len(sum.upcoming) {
		return time.Time{}, false
	}
	return sum.upcoming[missing-1], true
}
