package hold

import (
	"cmp"
	"time"
)

// Verdict is the state of a cluster, and what must be read next.
type Verdict struct {
	Phase Phase
	// Blind means that the cluster cannot be evaluated now. Phase keeps its last
	// value, and is no ground for a new action.
	Blind bool
	// BlindSince is when requests began to fail. It is zero while they do not.
	BlindSince time.Time
	// Reconnecting is the tail of blindness: the API server answers again, a
	// quorum is late, and kubelets still have time to return.
	Reconnecting bool
	// Planned means that an operator has asked for the hold, until a time that is
	// yet to come. Phase is then Total, whatever the leases say.
	Planned bool
	// Released means that an operator has released the hold. Phase goes on telling
	// what the leases say, until the cluster has recovered.
	Released bool
	// Resuming means that the hold is the one given to [Monitor.Inherit], and
	// that the leases cannot confirm it yet. Phase is then Total.
	Resuming bool

	// Late and Counted are numbers of nodes at SeenAt, the last lease list. All three
	// are zero until both leases and nodes have been read.
	Late, Counted int
	SeenAt        time.Time
	// Marked is the number of workers that are late and already NotReady, whether
	// or not they count. NotYetReady is that of the workers that renew again, and
	// are still NotReady. Both are as of the last node list.
	Marked, NotYetReady int
	// NoNodes means that the last node list was empty.
	NoNodes bool
	// Renewal is R of the typical node.
	Renewal time.Duration

	// Since is when the hold began, and ScaleDownBy is when its dependents must have
	// been scaled down to stop before the first node is NotReady. Both are zero
	// unless Phase is held.
	Since, ScaleDownBy time.Time
	// PartialSince is when the timeout began to run. It is zero unless Phase is
	// Partial or GaveWay.
	PartialSince time.Time
	// GivesWayAt is when the hold gives way if nothing changes. It is zero for never, and
	// once it has.
	GivesWayAt time.Time

	// GivesWay means that the hold stands, but that a controller manager must run:
	// Phase is GaveWay, or every late node is NotReady already, or the Monitor has
	// been blind for too long. Once true, it stays so while the Monitor is blind or
	// the hold is recovering. What replaces machines stays stopped.
	GivesWay bool
	// Settling means that a hold has ended, but that only its first level is to be
	// restored yet: long cuts have kept returning, or renewing nodes are still
	// NotReady. It lasts for a bounded time.
	Settling bool

	Next Schedule
}

// Held reports whether a hold is in force.
func (v Verdict) Held() bool { return v.Phase.Held() && !v.Released }

// Monitor follows one cluster by the share of its nodes that are late. It is not safe for concurrent use.
type Monitor struct {
	cfg       Config
	overrides Overrides

	clock         serverClock
	server        reachability
	leases        leaseTracker
	nodesFailedAt time.Time
	noNodes       bool

	// cutoff is the time up to which a node's silence belongs to an earlier incident.
	cutoff  time.Time
	regroup bool // cutoff may leave out nodes of a hold that was resumed

	state     state
	givesWay  bool
	inherited resumed // takes effect at resumeAt, unless that is zero
	resumeAt  time.Time
}

// NewMonitor returns a Monitor that has seen nothing yet.
func NewMonitor(cfg Config) *Monitor {
	return &Monitor{cfg: cfg, leases: newLeaseTracker()}
}

// apply is the one place where the state changes.
func (m *Monitor) apply(e event) { m.state = e.next(m.state) }

// Configure changes the rules, keeping what has been seen and any hold.
func (m *Monitor) Configure(cfg Config) { m.cfg = cfg }

// SetOverrides replaces the overrides.
func (m *Monitor) SetOverrides(o Overrides) { m.overrides = o }

// Ping records an answer to [ReadPing].
func (m *Monitor) Ping(e Exchange) { m.answer(ReadPing, e) }

// ObserveLeases records an answer to [ReadLeases]. Lists must come in the order in
// which they were sent.
func (m *Monitor) ObserveLeases(list LeaseList) {
	m.answer(ReadLeases, list.Exchange)
	m.leases.observe(list, &m.clock, m.cfg.Grace)
}

// ObserveNodes records an answer to [ReadNodes].
func (m *Monitor) ObserveNodes(list NodeList) {
	m.answer(ReadNodes, list.Exchange)
	m.leases.observeNodes(list)
	m.noNodes = len(list.Nodes) == 0
}

// Fail records a request that got no usable answer.
//
// The list of nodes is the request that a busy API server sheds first, and is
// made just when a verdict is due. So only the lack of any node list is blindness.
func (m *Monitor) Fail(r Request, why Failure, now time.Time) {
	if r == ReadNodes {
		m.nodesFailedAt = now
	}
	if r != ReadNodes || m.leases.nodesListedAt.IsZero() {
		m.server.fail(r, why, now)
	}
}

// Resume continues a hold that began at since, under another process. It ends
// like any other, on evidence. partialSince is when it became partial, or zero
// if that is not known; its timeout then runs from what this Monitor has seen.
func (m *Monitor) Resume(since, partialSince time.Time) {
	m.apply(resumed{since, partialSince})
	m.regroup = true
}

// Inherit is Resume for a caller that has only just begun to watch the leases, so
// that all seem fresh. The hold stands until silent nodes have had time to be late.
func (m *Monitor) Inherit(since, partialSince, now time.Time) {
	m.inherited, m.resumeAt = resumed{since, partialSince}, now.Add(LateAfter(m.leases.period))
}

// Unrecorded says that the process from which this one takes over has left no hold.
// It may have waited less for the end of one than this Monitor would.
func (m *Monitor) Unrecorded() { m.apply(notRecorded{m.leases.listedAt}) }

// Renewal is R of the typical node: what its lease declares, unless it has been seen
// again and again to take longer.
func (m *Monitor) Renewal() time.Duration { return m.leases.renewal }

// Late reports whether a node's lease was late at the last lease list, whether or not
// the node counts.
func (m *Monitor) Late(node string) bool {
	n, ok := m.leases.nodes[node]
	return ok && m.leases.late(n, m.cfg.Grace)
}

func (m *Monitor) answer(r Request, e Exchange) {
	m.clock.sync(e)
	m.server.answer(r, e, m.leases.period)
}

// Decide evaluates what has been recorded. Call it after each change, and at the
// times in the verdict's schedule.
func (m *Monitor) Decide(now time.Time) Verdict {
	if !m.resumeAt.IsZero() && !now.Before(m.resumeAt) {
		m.Resume(m.inherited.since, m.inherited.partialSince)
		m.resumeAt = time.Time{}
	}
	sum, reconnecting := m.advance(now)

	h := m.state.hold
	v := Verdict{
		Phase: m.state.phase, Since: h.since, ScaleDownBy: h.scaleDownBy, Renewal: m.Renewal(),
		Settling: m.state.settling != settling{},
		Blind:    m.server.blind() || reconnecting, Reconnecting: reconnecting, Planned: m.overrides.Planned(now), Resuming: !m.resumeAt.IsZero(),
	}
	if !m.leases.nodesListedAt.IsZero() {
		v.Late, v.Counted, v.SeenAt = sum.late, sum.counted, m.leases.listedAt
		v.Marked, v.NotYetReady, v.NoNodes = sum.marked, sum.notYetReady, m.noNodes
	}
	if m.server.blind() {
		v.BlindSince = m.server.lostAt
	}
	if v.Resuming {
		v.Phase, v.Since, v.PartialSince = Total, m.inherited.since, m.inherited.partialSince
	} else if v.Phase == Partial || v.Phase == GaveWay {
		v.PartialSince = cmp.Or(h.partialSince, h.renewedSince)
	}
	v.Released = v.Phase.Held() && !v.Planned && m.overrides.releases(h.onset)
	// Neither blindness nor a recovery is a reason to stop a controller manager again.
	stays := m.givesWay && (v.Blind || v.Phase == Recovering)
	m.givesWay = v.Held() && !v.Planned && (stays || v.Phase == GaveWay || sum.allMarked() || reached(m.blindTooLongAt(), now))
	if v.Held() && !v.Planned && !m.givesWay {
		if v.GivesWayAt = m.blindTooLongAt(); !v.Blind && v.Phase != Recovering {
			v.GivesWayAt = h.givesWayAt(m.cfg)
		}
	}
	v.GivesWay, v.Next = m.givesWay, m.schedule(now, sum)
	return v
}

// advance turns what has been recorded into at most one event, and applies it.
func (m *Monitor) advance(now time.Time) (sum summary, reconnecting bool) {
	if m.server.lastAnswer.Received.IsZero() {
		m.server.lastAnswer.Received = now // silence is counted from the start
	}
	m.server.checkSilence(now, m.leases.period)

	sum = m.summarize()

	switch {
	case m.overrides.Planned(now) && sum.meltdown():
		m.apply(planned{now, sum.scaleDownBy})
	case m.overrides.Planned(now): // The deadline assumes that the planned work begins at once.
		m.apply(planned{now, now.Add(ScaleDownWithin(m.cfg.Grace) - sum.period)})
	case m.server.blind(), m.leases.nodesListedAt.IsZero():
		m.apply(blind{})
	case !sum.meltdown():
		m.apply(calm{sum, m.overrides, m.allReady(sum)})
		if m.state.phase == Steady && m.reconnected() {
			// An incident is over once no node can join it that is not late yet.
			m.cutoff = later(m.cutoff, m.leases.incidentAround(sum.at.Add(-2*m.Renewal()), m.cfg))
			sum = m.summarize()
		}
	case !m.reconnected():
		return sum, true
	case !m.confirming(now, sum) && !sum.at.Before(m.doubtUntil(sum)):
		m.apply(meltdown{sum, m.overrides, m.cfg})
	}
	return sum, false
}

// summarize chooses the incident, and the quorum. A hold keeps its incident, so that
// one more death does not make the others old news.
func (m *Monitor) summarize() summary {
	l, held := &m.leases, m.state.phase.Held()
	switch {
	case l.nodesListedAt.IsZero():
	case !held:
		m.cutoff = later(m.cutoff, l.lastIncident(l.listedAt, m.cfg))
	case m.regroup:
		// A hold may have begun long after its nodes fell silent. But fewer than it
		// takes to begin one are earlier deaths, and must not keep it.
		cutoff := l.lastIncident(m.state.hold.since, m.cfg)
		if cutoff.IsZero() || !l.summarize(m.cfg, cutoff).meltdown() {
			cutoff = l.incidentAround(m.state.hold.since, m.cfg)
		}
		m.cutoff, m.regroup = soonest(m.cutoff, cutoff), false
	}

	sum := l.summarize(m.cfg, m.cutoff)
	switch {
	case held && !sum.allMarked() && !m.overrides.releases(m.state.hold.onset):
		// The lower quorum protects nodes that are slow to return. It must neither keep
		// dead ones from being replaced, nor let a release outlast its meltdown.
		sum.quorum = sum.share(m.cfg.FailureFraction / 2)
	case !held && sum.allMarked() && !sum.lastLateAt.After(m.state.history.calmAt):
		// These were too few, and removing healthy nodes makes no outage of them.
		sum.quorum = max(sum.quorum, sum.late+1)
	}
	return sum
}

// allReady reports whether the nodes that renew again are known to be Ready.
func (m *Monitor) allReady(sum summary) bool {
	return sum.notYetReady == 0 && !m.leases.nodesListedAt.Before(m.leases.returnedAt)
}

// blindTooLongAt is when a hold gives way if the present blindness lasts, or zero.
func (m *Monitor) blindTooLongAt() time.Time {
	if !m.server.blind() || !m.state.phase.Held() {
		return time.Time{}
	}
	began := later(m.state.hold.since, m.overrides.HoldUntil)
	at := m.cfg.timeoutAt(3, later(began, m.server.lostAt))
	if !m.server.refusedAt.IsZero() {
		at = soonest(at, m.cfg.timeoutAt(1, later(began, m.server.refusedAt)))
	}
	return at
}

// reconnected reports whether kubelets had a whole period, before the last
// lease list, to reach an API server that had been away.
func (m *Monitor) reconnected() bool {
	return !m.leases.listedAt.Before(m.reconnectBy())
}

func (m *Monitor) reconnectBy() time.Time {
	return m.server.regainedAt.Add(m.leases.period)
}

// unconfirmed reports whether a hold would begin over nodes that may have been
// deleted or marked, or stopped counting, since the last node list.
func (m *Monitor) unconfirmed(sum summary) bool {
	age := sum.at.Sub(m.leases.nodesListedAt)
	stale := m.leases.nodesListedAt.Before(sum.lastLateAt) || m.overdue(sum) && age > sum.period
	return sum.meltdown() && !m.state.phase.Held() && stale
}

// overdue reports whether the grace has run out for a node that seems unmarked.
func (m *Monitor) overdue(sum summary) bool {
	return sum.at.Sub(sum.firstSilence.earliest) >= m.cfg.Grace
}

// confirming reports whether the verdict waits for a node list that is under way.
func (m *Monitor) confirming(now time.Time, sum summary) bool {
	return m.unconfirmed(sum) && now.Before(m.confirmBy(sum)) && m.nodesFailedAt.Before(m.leases.listedAt.Add(-m.leases.period))
}

// confirmBy is when the old node list has to do, because the new one is too slow.
func (m *Monitor) confirmBy(sum summary) time.Time {
	by := m.leases.listedAt.Add(m.leases.period / 2)
	if m.overdue(sum) { // that deadline is past saving
		return by
	}
	return earlier(by, sum.scaleDownBy)
}
