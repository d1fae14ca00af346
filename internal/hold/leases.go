package hold

import (
	"math"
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
	period    time.Duration // R

	checked  bool // the nodes have been listed since the lease appeared
	excluded bool // that node list left it out
	notReady bool // it died on its own and has not renewed since
}

// lateAt is when the node is late unless it renews. Doubt about its age is
// resolved in its favour, but not past the point at which dependents must be
// scaled down, which is also when dependency-watchdog calls a lease expired. Yet no
// grace is so short that a node is late before its renewal is due.
func (n *node) lateAt(grace time.Duration) time.Time {
	due := n.renewed.latest.Add(n.period + n.period/10)
	return later(due, earlier(n.renewed.latest.Add(LateAfter(n.period)), n.scaleDownBy(grace)))
}

func (n *node) scaleDownBy(grace time.Duration) time.Time {
	return n.renewed.earliest.Add(ScaleDownWithin(grace))
}

// leaseTracker has the nodes of a cluster as of the last lease list.
type leaseTracker struct {
	nodes         map[string]*node
	listedAt      time.Time     // when the list was requested: the leases were at least that fresh
	period        time.Duration // R of the typical node
	undated       bool          // most renewals carry no usable timestamp
	nodesListedAt time.Time
}

func (l *leaseTracker) observe(list LeaseList, clock *serverClock) {
	nodes := make(map[string]*node, len(list.Leases))
	periods := make([]time.Duration, 0, len(list.Leases))
	undated := 0
	for _, lease := range list.Leases {
		n, known := l.nodes[lease.Node]
		if !known {
			n = &node{}
		}
		n.period = DefaultRenewal
		if lease.Duration > 0 {
			n.period = max(lease.Duration/4, minRenewal)
		}

		written, dated := clock.locate(lease.WriteTime)
		if !dated && lease.Seen.IsZero() {
			undated++
			written = span{list.Sent.Add(-n.period), list.Received}
		}
		renewed := known && !n.renewTime.Equal(lease.RenewTime)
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
		n.renewTime, n.notReady = lease.RenewTime, n.notReady && !renewed
		nodes[lease.Node] = n
		periods = append(periods, n.period)
	}

	l.nodes, l.listedAt, l.undated = nodes, list.Sent, 2*undated > len(nodes)
	if len(periods) > 0 {
		slices.Sort(periods)
		l.period = periods[len(periods)/2]
	}
}

func (l *leaseTracker) observeNodes(list NodeList) {
	for name, n := range l.nodes {
		n.checked, n.excluded = true, !list.Nodes[name].counts()
	}
	l.nodesListedAt = list.Sent
}

// assumeNotReady does so for the nodes that have not renewed since t.
func (l *leaseTracker) assumeNotReady(t time.Time) {
	for _, n := range l.nodes {
		n.notReady = n.notReady || n.renewed.latest.Before(t)
	}
}

// noteEarlierDeaths does the same for the nodes whose grace had run out when the
// last of the late ones fell silent. Nodes that fell silent after limit do not
// move that moment.
func (l *leaseTracker) noteEarlierDeaths(limit time.Time, grace time.Duration) {
	var lastSilence time.Time
	for _, n := range l.nodes {
		if !n.excluded && !n.lateAt(grace).After(l.listedAt) && !n.renewed.earliest.After(limit) {
			lastSilence = later(lastSilence, n.renewed.earliest)
		}
	}
	l.assumeNotReady(lastSilence.Add(-grace))
}

func (l *leaseTracker) assumeReady() {
	for _, n := range l.nodes {
		n.notReady = false
	}
}

// summary sums up the last lease list.
type summary struct {
	at     time.Time // when it was requested
	period time.Duration

	late, counted int
	quorum        int // late nodes that make a meltdown
	silent        int // late leases, counted or not, that are not known to be NotReady
	unchecked     int // leases that are newer than the node list

	allLateAt      time.Time // when every lease, counted or not, is late
	excludedLateAt time.Time // when the last of the uncounted leases that are late became so

	onset       time.Time   // the earliest that a quorum of the late nodes can have been so
	lastLateAt  time.Time   // when the last of them became so
	scaleDownBy time.Time   // the deadline that the first of them sets
	upcoming    []time.Time // when each other counted node will be late, in order
}

func (l *leaseTracker) summarize(cfg Config) summary {
	sum := summary{at: l.listedAt, period: l.period, scaleDownBy: l.listedAt.Add(ScaleDownWithin(cfg.Grace))}
	var lateSince []time.Time
	for _, n := range l.nodes {
		lateAt := n.lateAt(cfg.Grace)
		late := !lateAt.After(l.listedAt)
		if !n.checked {
			sum.unchecked++
		}
		if late && !n.notReady {
			sum.silent++
		}
		if late && n.excluded {
			sum.excludedLateAt = later(sum.excludedLateAt, lateAt)
		}
		sum.allLateAt = later(sum.allLateAt, lateAt)
		if n.excluded || n.notReady && !cfg.CountNotReady {
			continue
		}
		sum.counted++
		if !late {
			sum.upcoming = append(sum.upcoming, lateAt)
			continue
		}
		sum.late++
		lateSince = append(lateSince, earlier(lateAt, n.renewed.earliest.Add(LateAfter(n.period))))
		sum.lastLateAt = later(sum.lastLateAt, lateAt)
		if !n.notReady {
			sum.scaleDownBy = earlier(sum.scaleDownBy, n.scaleDownBy(cfg.Grace))
		}
	}
	slices.SortFunc(sum.upcoming, time.Time.Compare)

	// The epsilon keeps 0.6 of 5 at 3, which floating point makes 3.0000000000000004.
	// One silent node is a dead node, however small the cluster.
	sum.quorum = max(2, int(math.Ceil(cfg.FailureFraction*float64(sum.counted)-1e-9)))
	if sum.meltdown() {
		slices.SortFunc(lateSince, time.Time.Compare)
		sum.onset = lateSince[sum.quorum-1]
	}
	return sum
}

func (sum summary) meltdown() bool { return sum.late >= sum.quorum }

// partial reports whether enough nodes renew for traffic to have somewhere to go.
func (sum summary) partial() bool { return 5*(sum.counted-sum.late) >= sum.counted }

// earliestMeltdown is when a quorum is late if no lease is renewed again.
func (sum summary) earliestMeltdown() (time.Time, bool) {
	missing := sum.quorum - sum.late
	if missing < 1 || missing > len(sum.upcoming) {
		return time.Time{}, false
	}
	return sum.upcoming[missing-1], true
}
