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
	// Stamp is when the API server stored the renewal, by its own clock. Zero
	// means unknown; the renewal is then dated by the looks around it.
	Stamp time.Time
	// Seen is when a caller that watches the lease saw it change, by its own
	// clock. Unless it is zero, it takes the place of Stamp.
	Seen time.Time
	// Duration is the lease's duration, four times R. Zero means the default.
	Duration time.Duration
}

// LeaseList is one reading of all node leases.
type LeaseList struct {
	Exchange
	Leases []Lease
}

// NodeList is one reading of all nodes.
type NodeList struct {
	Exchange
	// Counted has the nodes that count towards a meltdown. A lease without such
	// a node is ignored.
	Counted map[string]bool
}

// Worker reports whether a node with these labels can count. Control-plane
// nodes reach their API server locally, so their renewals say nothing about
// the way that the others take.
func Worker(labels map[string]string) bool {
	_, controlPlane := labels["node-role.kubernetes.io/control-plane"]
	_, master := labels["node-role.kubernetes.io/master"]
	return !controlPlane && !master
}

// node is what is remembered of one lease between looks.
type node struct {
	renewTime time.Time
	renewed   span
	period    time.Duration // R

	surveyed bool // a census has been taken since the lease appeared
	excluded bool // that census left it out
	marked   bool // it died on its own and has not renewed since
}

// lateAt is when the node is late unless it renews. Doubt about its age is
// resolved in its favour, but not past the point at which dependents must be
// lowered, which is also when dependency-watchdog calls a lease expired. Yet no
// grace is so short that a node is late before its renewal is due.
func (n *node) lateAt(grace time.Duration) time.Time {
	due := n.renewed.latest.Add(n.period + n.period/10)
	return later(due, earlier(n.renewed.latest.Add(LateAfter(n.period)), n.lowerBy(grace)))
}

func (n *node) lowerBy(grace time.Duration) time.Time {
	return n.renewed.earliest.Add(LowerWithin(grace))
}

// fleet is the nodes of a cluster as of the last look.
type fleet struct {
	nodes    map[string]*node
	seenAt   time.Time     // when the last look was sent: the leases were at least that fresh
	period   time.Duration // R of the typical node
	undated  bool          // most renewals carry no usable stamp
	censusAt time.Time
}

func (f *fleet) observe(look LeaseList, clock *serverClock) {
	nodes := make(map[string]*node, len(look.Leases))
	periods := make([]time.Duration, 0, len(look.Leases))
	undated := 0
	for _, lease := range look.Leases {
		n, known := f.nodes[lease.Node]
		if !known {
			n = &node{}
		}
		n.period = DefaultRenewal
		if lease.Duration > 0 {
			n.period = max(lease.Duration/4, minRenewal)
		}

		stamped, dated := clock.locate(lease.Stamp)
		if !dated && lease.Seen.IsZero() {
			undated++
			stamped = span{look.Sent.Add(-n.period), look.Received}
		}
		renewed := known && !n.renewTime.Equal(lease.RenewTime)
		switch {
		case !lease.Seen.IsZero():
			n.renewed = span{lease.Seen, lease.Seen}
		case !known:
			n.renewed = stamped.clamp(span{latest: look.Received})
		case renewed:
			// What was seen outranks any stamp: it changed between two looks.
			n.renewed = stamped.clamp(span{f.seenAt, look.Received})
		case dated && stamped.overlaps(n.renewed):
			n.renewed = n.renewed.clamp(stamped)
		}
		n.renewTime, n.marked = lease.RenewTime, n.marked && !renewed
		nodes[lease.Node] = n
		periods = append(periods, n.period)
	}

	f.nodes, f.seenAt, f.undated = nodes, look.Sent, 2*undated > len(nodes)
	if len(periods) > 0 {
		slices.Sort(periods)
		f.period = periods[len(periods)/2]
	}
}

func (f *fleet) survey(census NodeList) {
	for name, n := range f.nodes {
		n.surveyed, n.excluded = true, !census.Counted[name]
	}
	f.censusAt = census.Sent
}

// markSilentSince takes the nodes that have not renewed since t for marked.
func (f *fleet) markSilentSince(t time.Time) {
	for _, n := range f.nodes {
		n.marked = n.marked || n.renewed.latest.Before(t)
	}
}

// markEarlierDeaths takes for marked the nodes whose grace had run out when the
// last of the late ones fell silent. Nodes that fell silent after limit do not
// move that moment.
func (f *fleet) markEarlierDeaths(limit time.Time, grace time.Duration) {
	var lastSilence time.Time
	for _, n := range f.nodes {
		if !n.excluded && !n.lateAt(grace).After(f.seenAt) && !n.renewed.earliest.After(limit) {
			lastSilence = later(lastSilence, n.renewed.earliest)
		}
	}
	f.markSilentSince(lastSilence.Add(-grace))
}

func (f *fleet) unmark() {
	for _, n := range f.nodes {
		n.marked = false
	}
}

// tally sums up the last look.
type tally struct {
	late, counted int
	quorum        int // late nodes that make a meltdown
	silent        int // late leases, counted or not, that are not known to be marked
	unsurveyed    int

	allLateAt      time.Time // when every lease, counted or not, is late
	excludedLateAt time.Time // when the last of the uncounted leases that are late became so

	onset      time.Time   // the earliest that a quorum of the late nodes can have been so
	lastLateAt time.Time   // when the last of them became so
	lowerBy    time.Time   // the deadline that the first of them sets
	upcoming   []time.Time // when each other counted node will be late, in order
}

func (f *fleet) tally(cfg Config) tally {
	t := tally{lowerBy: f.seenAt.Add(LowerWithin(cfg.Grace))}
	var lateSince []time.Time
	for _, n := range f.nodes {
		lateAt := n.lateAt(cfg.Grace)
		late := !lateAt.After(f.seenAt)
		if !n.surveyed {
			t.unsurveyed++
		}
		if late && !n.marked {
			t.silent++
		}
		if late && n.excluded {
			t.excludedLateAt = later(t.excludedLateAt, lateAt)
		}
		t.allLateAt = later(t.allLateAt, lateAt)
		if n.excluded || n.marked && !cfg.CountMarked {
			continue
		}
		t.counted++
		if !late {
			t.upcoming = append(t.upcoming, lateAt)
			continue
		}
		t.late++
		lateSince = append(lateSince, earlier(lateAt, n.renewed.earliest.Add(LateAfter(n.period))))
		t.lastLateAt = later(t.lastLateAt, lateAt)
		if !n.marked {
			t.lowerBy = earlier(t.lowerBy, n.lowerBy(cfg.Grace))
		}
	}
	slices.SortFunc(t.upcoming, time.Time.Compare)

	// The epsilon keeps 0.6 of 5 at 3, which floating point makes 3.0000000000000004.
	// One silent node is a dead node, however small the cluster.
	t.quorum = max(2, int(math.Ceil(cfg.FailureFraction*float64(t.counted)-1e-9)))
	if t.meltdown() {
		slices.SortFunc(lateSince, time.Time.Compare)
		t.onset = lateSince[t.quorum-1]
	}
	return t
}

func (t tally) meltdown() bool { return t.late >= t.quorum }

// partial reports whether enough nodes renew for traffic to have somewhere to go.
func (t tally) partial() bool { return 5*(t.counted-t.late) >= t.counted }

// earliestMeltdown is when a quorum is late if no lease is renewed again.
func (t tally) earliestMeltdown() (time.Time, bool) {
	missing := t.quorum - t.late
	if missing < 1 || missing > len(t.upcoming) {
		return time.Time{}, false
	}
	return t.upcoming[missing-1], true
}
