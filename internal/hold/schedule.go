package hold

import "time"

// Schedule says what must happen next. Times in the past mean at once.
type Schedule struct {
	// Read is when each kind of request is due. Zero means that it is not.
	// Reading sooner is always safe.
	Read [Requests]time.Time
	// Decide is when the verdict may change although no answer has come. Zero
	// means that it will not.
	Decide time.Time
}

func (m *Monitor) schedule(now time.Time, sum summary) Schedule {
	var s Schedule
	period := m.leases.period

	s.Read[ReadPing] = later(m.server.lastAnswer.Sent, m.server.failedAt[ReadPing]).Add(period / 2)
	s.Read[ReadLeases] = m.nextLeaseList(sum)
	if m.leases.listedAt.IsZero() {
		s.Read[ReadPing] = later(s.Read[ReadPing], m.server.lastAnswer.Received.Add(period/2))
		s.Read[ReadLeases] = now
	} else {
		s.Read[ReadNodes] = m.nextNodeList(sum)
	}

	if failedAt := later(m.server.failedAt[ReadLeases], m.server.failedAt[ReadPing]); !failedAt.IsZero() {
		s.Read[ReadLeases] = m.retryAt(failedAt)
	}
	if failedAt := m.nodesFailedAt; failedAt.After(m.leases.nodesListedAt) {
		s.Read[ReadNodes] = later(s.Read[ReadNodes], failedAt.Add(period))
	}

	if !m.server.broken {
		s.Decide = m.server.silentAt(period)
		if m.confirming(now, sum) {
			s.Decide = earlier(s.Decide, m.confirmBy(sum))
		}
	}
	for _, t := range []time.Time{m.overrides.HoldUntil, m.blindTooLongAt()} {
		if t.After(now) {
			s.Decide = soonest(s.Decide, t)
		}
	}
	return s
}

// nextLeaseList is the first moment at which a list could change the phase.
// Listing then, and not merely before the deadline, leaves the dependents the
// most time to stop in order.
func (m *Monitor) nextLeaseList(sum summary) time.Time {
	listedAt, period := m.leases.listedAt, m.leases.period

	next := listedAt.Add(LateAfter(period))
	if sum.allLateAt.After(listedAt) { // whatever the node list has got wrong
		next = earlier(next, sum.allLateAt)
	}
	if at, ok := sum.earliestMeltdown(); ok {
		next = earlier(next, at)
	}
	if m.state.phase.Held() || m.leases.undated || sum.meltdown() {
		next = earlier(next, listedAt.Add(period/2))
	}
	if sum.meltdown() && !m.reconnected() {
		next = earlier(next, m.reconnectBy())
	}
	if m.state.phase == Recovering && !m.state.recovery.settledSince.IsZero() {
		next = earlier(next, m.state.endAt(period))
	}
	if m.doubtUntil(sum).After(listedAt) { // any renewal may settle it
		next = earlier(next, listedAt.Add(period/5))
	}
	for _, t := range []time.Time{m.doubtUntil(sum), m.state.hold.givesWayAt(m.cfg), m.state.settling.until, m.state.settling.readyBy} {
		if t.After(listedAt) {
			next = earlier(next, t)
		}
	}
	return later(next, listedAt.Add(period/10))
}

// nextNodeList keeps reading nodes, which are ten times the size of leases, to
// the moments when the answer can matter.
func (m *Monitor) nextNodeList(sum summary) time.Time {
	switch {
	case m.leases.nodesListedAt.IsZero(), m.unconfirmed(sum), 10*sum.unchecked > len(m.leases.nodes):
		return m.leases.listedAt
	case m.state.phase.Held():
		return m.nextNodeListInHold(sum)
	case m.state.settling.readyBy.After(sum.at) && !m.allReady(sum):
		return m.leases.nodesListedAt.Add(m.leases.period / 2)
	case sum.silent >= 2 && sum.excludedLateAt.After(m.leases.nodesListedAt):
		// New nodes are often left out at first, and may count by now.
		return m.leases.listedAt
	case sum.silent >= max(2, sum.quorum/2):
		return m.leases.nodesListedAt.Add(max(m.cfg.Grace, m.leases.period))
	case sum.unmarked > 0 && m.leases.nodesListedAt.Before(sum.lastSilence.Add(2*m.cfg.Grace)):
		// Too few for a hold, but an operator wants to know that they have been marked.
		return later(m.leases.nodesListedAt, sum.firstSilence.latest.Add(monitorPeriod)).Add(max(m.cfg.Grace, m.leases.period))
	default:
		return m.leases.nodesListedAt.Add(nodeListMaxAge)
	}
}

// nextNodeListInHold looks for marks when there can be new ones: the controller manager
// may not have been stopped, and must run as soon as it has marked every late node.
func (m *Monitor) nextNodeListInHold(sum summary) time.Time {
	listedAt := m.leases.nodesListedAt
	soon, next := listedAt.Add(m.leases.period/2), listedAt.Add(max(m.cfg.Grace, m.leases.period))
	if later(m.leases.returnedAt, m.server.regainedAt).After(listedAt) || m.leases.marking && sum.unmarked > 0 {
		return soon
	}
	if markedBy := sum.lastSilence.Add(m.cfg.Grace + monitorPeriod); markedBy.After(listedAt) {
		return earlier(next, later(soon, markedBy))
	}
	return next
}

// retryAt is soon while the nodes' grace has not run out. After that it backs
// off, since the cluster is plainly in other trouble.
func (m *Monitor) retryAt(failedAt time.Time) time.Time {
	if failedAt.Sub(m.server.lostAt) < m.cfg.Grace {
		return failedAt.Add(m.leases.period / 4)
	}
	return failedAt.Add(m.leases.period)
}
