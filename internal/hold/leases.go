package hold

import (
	"slices"
	"time"
)

// Lease is what a verdict needs of a node's lease.
type Lease struct {
	// Node is the name of the lease, and of its node.
	Node string
	// RenewTime comes from the node's clock, which is not trusted. It serves
	// only to tell one renewal from the next.
	RenewTime time.Time
	// WriteTime is when the API server stored the renewal, by its own clock. Zero
	// means unknown; the renewal is then dated by the lease lists around it.
	WriteTime time.Time
	// Seen is when a caller that watches the lease saw it change, by its own
	// clock. Unless it is zero, it takes the place of WriteTime.
	Seen time.Time
	// Duration is the lease's duration, four times R. Zero means the default.
	Duration time.Duration
}

// LeaseList is one reading of all node leases.
type LeaseList struct {
	Exchange
	Leases []Lease
}

// node is what is remembered of one lease between lease lists.
type node struct {
	renewTime time.Time
	renewed   span
	interval  interval
	returned  bool // it has been late, and has renewed since

	// Node is as of the last node list. A lease that is newer is taken for a Ready worker's.
	Node
	checked bool
}

// lateAt is when the node is late unless it renews. Doubt about its age is
// resolved in its favour, but not past the point at which dependents must be
// scaled down, which is also when dependency-watchdog calls a lease expired. Yet no
// grace is so short that a node is late before its renewal is due.
func (n *node) lateAt(grace time.Duration) time.Time {
	return later(n.dueAt(), earlier(n.renewed.latest.Add(LateAfter(n.interval.assumed())), n.renewed.earliest.Add(ScaleDownWithin(grace))))
}

// dueAt allows for the kubelet's jitter.
func (n *node) dueAt() time.Time { return n.renewed.latest.Add(n.interval.assumed() * 11 / 10) }

// leaseTracker has the nodes of a cluster as of the last lease list.
type leaseTracker struct {
	nodes         map[string]*node
	listedAt      time.Time     // when the list was requested: the leases were at least that fresh
	period        time.Duration // R as the typical lease declares it, which paces the reads
	renewal       time.Duration // R of the typical node
	firstListedAt time.Time
	returnedAt    time.Time // of the last list in which a late node had renewed
	undated       bool      // most renewals carry no usable timestamp
	nodesListedAt time.Time
	marking       bool         // that node list showed new marks
	calm          *calmSummary // nil after each list
}

func newLeaseTracker() leaseTracker {
	return leaseTracker{period: DefaultRenewal, renewal: DefaultRenewal}
}

func (l *leaseTracker) late(n *node, grace time.Duration) bool {
	return !n.lateAt(grace).After(l.listedAt)
}

func (l *leaseTracker) observe(list LeaseList, clock *serverClock, grace time.Duration) {
	nodes := make(map[string]*node, len(list.Leases))
	periods := make([]time.Duration, 0, len(list.Leases))
	renewals := make([]time.Duration, 0, len(list.Leases))
	undated := 0
	for _, lease := range list.Leases {
		n, known := l.nodes[lease.Node]
		if !known {
			n = &node{Node: Node{Worker: true, Workload: true, Ready: true}}
		}
		n.interval.declared = DefaultRenewal
		if lease.Duration > 0 {
			n.interval.declared = max(lease.Duration/4, minRenewal)
		}

		written, dated := clock.locate(lease.WriteTime)
		if !dated && lease.Seen.IsZero() {
			undated++
			written = span{list.Sent.Add(-n.interval.declared), list.Received}
		}
		renewed := known && !n.renewTime.Equal(lease.RenewTime)
		if renewed {
			if l.late(n, grace) {
				n.returned, l.returnedAt = true, list.Sent
			}
			n.interval.observe(lease.RenewTime.Sub(n.renewTime), l.listedAt.Sub(n.renewed.latest), grace)
			n.MarkedAt = time.Time{} // should it be late again, it may have become Ready in between
		}
		switch {
		case !lease.Seen.IsZero():
			n.renewed = span{lease.Seen, lease.Seen}
		case !known:
			n.renewed = written.clamp(span{latest: list.Received})
		case renewed:
			// What was seen outranks any timestamp: it changed between two lease lists.
			n.renewed = written.clamp(span{l.listedAt, list.Received})
		case dated && written.overlaps(n.renewed):
			n.renewed = n.renewed.clamp(written)
		}
		n.renewTime = lease.RenewTime
		nodes[lease.Node] = n
		periods, renewals = append(periods, n.interval.declared), append(renewals, n.interval.known())
	}

	l.nodes, l.listedAt, l.undated = nodes, list.Sent, 2*undated > len(nodes)
	l.firstListedAt, l.calm = soonest(l.firstListedAt, list.Sent), nil
	if len(periods) > 0 {
		l.period, l.renewal = median(periods), median(renewals)
	}
}

func median(durations []time.Duration) time.Duration {
	slices.Sort(durations)
	return durations[len(durations)/2]
}

func (l *leaseTracker) observeNodes(list NodeList) {
	l.nodesListedAt, l.marking, l.calm = list.Sent, false, nil
	nodes := withWorkloadNodes(list.Nodes)
	for name, n := range l.nodes {
		l.marking = l.marking || nodes[name].Marked() && !n.Marked()
		n.Node, n.checked = nodes[name], true
	}
}
