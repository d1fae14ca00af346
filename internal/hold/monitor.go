package hold

import "time"

// Verdict is the state of a cluster, and what must be read next.
type Verdict struct {
	Phase Phase
	// Blind means that the cluster cannot be judged now. Phase keeps its last
	// value, and is no ground for a new action.
	Blind bool
	// Reconnecting is the tail of blindness: the API server answers again, a
	// quorum is late, and kubelets still have time to return.
	Reconnecting bool
	// Planned means that an operator has ordered the hold, and that the order has
	// not expired. Phase is then Total, whatever the leases say.
	Planned bool
	// Released means that an operator has ended the hold. Phase goes on telling
	// what the leases say, until the cluster has recovered.
	Released bool

	// Late and Counted are numbers of nodes at SeenAt, the last look. All three
	// are zero until both leases and nodes have been read.
	Late, Counted int
	SeenAt        time.Time
	// Renewal is R as the cluster's leases give it.
	Renewal time.Duration

	// Since is when the hold began, and LowerBy is when its dependents must have
	// been lowered to stop before the first node is marked. Both are zero
	// unless Phase is held.
	Since, LowerBy time.Time
	// PartialSince is when the hold became partial. It is zero unless Phase is
	// Partial or GaveWay.
	PartialSince time.Time

	Next Schedule
}

// Held reports whether the dependents are to be down.
func (v Verdict) Held() bool { return v.Phase.Held() && !v.Released }

// Monitor follows one cluster. It is not safe for concurrent use.
type Monitor struct {
	cfg    Config
	orders Overrides
	clock  serverClock
	sight  sight
	fleet  fleet
	hold   machine

	censusFailedAt time.Time
}

// NewMonitor returns a Monitor that has seen nothing yet.
func NewMonitor(cfg Config) *Monitor {
	return &Monitor{cfg: cfg, fleet: fleet{period: DefaultRenewal}}
}

// Configure changes the rules, keeping what has been seen and any hold.
func (m *Monitor) Configure(cfg Config) { m.cfg = cfg }

// Ping records an answer to [ReadPing].
func (m *Monitor) Ping(e Exchange) { m.answer(ReadPing, e) }

// ObserveLeases records an answer to [ReadLeases]. Looks must come in the order in
// which they were sent.
func (m *Monitor) ObserveLeases(look LeaseList) {
	m.answer(ReadLeases, look.Exchange)
	m.fleet.observe(look, &m.clock)
}

// ObserveNodes records an answer to [ReadNodes].
func (m *Monitor) ObserveNodes(census NodeList) {
	m.answer(ReadNodes, census.Exchange)
	m.fleet.survey(census)
}

// Fail records a request that got no usable answer.
//
// The list of nodes is the request that a busy API server sheds first, and is
// made just when a verdict is due. So only the lack of any census is blindness.
func (m *Monitor) Fail(r Request, now time.Time) {
	if r == ReadNodes {
		m.censusFailedAt = now
	}
	if r != ReadNodes || m.fleet.censusAt.IsZero() {
		m.sight.fail(r, now)
	}
}

// Resume continues a hold that began at since, under another process. It ends
// like any other, on evidence. partialSince is when it became partial, or zero
// if that is not known; its timeout then runs from what this Monitor has seen.
func (m *Monitor) Resume(since, partialSince time.Time) {
	m.hold.resume(since, partialSince)
	// Without the hold, its own late nodes may have passed for earlier deaths.
	m.fleet.unmark()
}

// Unrecorded says that the process from which this one takes over has left no hold.
// It may have waited less for a release than this Monitor would.
func (m *Monitor) Unrecorded() { m.hold.unrecorded(m.fleet.seenAt) }

// Renewal is R as the leases of the last look give it.
func (m *Monitor) Renewal() time.Duration { return m.fleet.period }

// Late reports whether a node's lease was late at the last look, whether or not
// the node counts.
func (m *Monitor) Late(node string) bool {
	n, ok := m.fleet.nodes[node]
	return ok && !n.lateAt(m.cfg.Grace).After(m.fleet.seenAt)
}

func (m *Monitor) answer(r Request, e Exchange) {
	m.clock.sync(e)
	m.sight.answer(r, e, m.fleet.period)
}

// Decide judges what has been recorded. Call it after each change, and at the
// times in the verdict's schedule.
func (m *Monitor) Decide(now time.Time) Verdict {
	if m.sight.lastAnswer.Received.IsZero() {
		m.sight.lastAnswer.Received = now // silence is counted from the start
	}
	m.sight.checkSilence(now, m.fleet.period)

	if m.hold.phase.Held() {
		m.fleet.markEarlierDeaths(m.hold.since, m.cfg.Grace)
	} else if !m.fleet.censusAt.IsZero() {
		m.fleet.markEarlierDeaths(now, m.cfg.Grace)
	}
	t := m.fleet.tally(m.cfg)

	v := Verdict{Blind: m.sight.blind(), Planned: m.orders.Planned(now), Renewal: m.fleet.period}
	switch {
	case v.Planned:
		m.plan(now, t)
	case v.Blind, m.fleet.censusAt.IsZero():
		m.hold.settledSince, m.hold.unwatched = time.Time{}, true
	case !t.meltdown():
		m.review(t)
		if m.released() { // Nothing is down, and the release must not cover a relapse.
			m.hold.releaseWait = m.fleet.period
		}
		m.hold.calm(m.fleet.seenAt, t, m.fleet.period)
		if m.hold.phase == Steady && m.reconnected() {
			// Nothing stopped the controller manager from marking these.
			m.fleet.markSilentSince(m.fleet.seenAt.Add(-m.cfg.Grace))
			t = m.fleet.tally(m.cfg)
		}
	case !m.reconnected():
		v.Blind, v.Reconnecting = true, true
	case m.confirming(now, t):
	default:
		m.review(t)
		m.hold.meltdown(m.fleet.seenAt, t, m.fleet.period, m.cfg.PartialTimeout)
	}

	if !m.fleet.censusAt.IsZero() {
		v.Late, v.Counted, v.SeenAt = t.late, t.counted, m.fleet.seenAt
	}
	v.Phase, v.Released = m.hold.phase, m.released() && !v.Planned
	if v.Phase.Held() {
		v.Since, v.LowerBy = m.hold.since, m.hold.lowerBy
	}
	if v.Phase == Partial || v.Phase == GaveWay {
		v.PartialSince = m.hold.partialSince
	}
	v.Next = m.schedule(now, t)
	return v
}

// reconnected reports whether kubelets had a whole period, before the last
// look, to reach an API server that had been away.
func (m *Monitor) reconnected() bool {
	return !m.fleet.seenAt.Before(m.reconnectBy())
}

func (m *Monitor) reconnectBy() time.Time {
	return m.sight.regainedAt.Add(m.fleet.period)
}

// unconfirmed reports whether a hold would begin over nodes that may have been
// deleted, or stopped counting, since the last census.
func (m *Monitor) unconfirmed(t tally) bool {
	return t.meltdown() && !m.hold.phase.Held() && m.fleet.censusAt.Before(t.lastLateAt)
}

// confirming reports whether the verdict waits for a census that is under way.
func (m *Monitor) confirming(now time.Time, t tally) bool {
	return m.unconfirmed(t) && now.Before(m.confirmBy(t)) && m.censusFailedAt.Before(m.fleet.seenAt.Add(-m.fleet.period))
}

// confirmBy is when the old census has to do, because the new one is too slow.
func (m *Monitor) confirmBy(t tally) time.Time {
	return earlier(m.fleet.seenAt.Add(m.fleet.period/2), t.lowerBy)
}
