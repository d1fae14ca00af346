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

func (m *Monitor) schedule(now time.Time, t summary) Schedule {
	var s Schedule
	period := m.leases.period

	s.Read[ReadPing] = later(m.server.lastAnswer.Sent, m.server.failedAt[ReadPing]).Add(period / 2)
	s.Read[ReadLeases] = m.nextLeaseList(t)
	if m.leases.seenAt.IsZero() {
		s.Read[ReadPing] = later(s.Read[ReadPing], m.server.lastAnswer.Received.Add(period/2))
		s.Read[ReadLeases] = now
	} else {
		s.Read[ReadNodes] = m.nextNodeList(t)
	}

	if failedAt := later(m.server.failedAt[ReadLeases], m.server.failedAt[ReadPing]); !failedAt.IsZero() {
		s.Read[ReadLeases] = m.retryAt(failedAt)
	}
	if failedAt := m.nodesFailedAt; failedAt.After(m.leases.nodesListedAt) {
		s.Read[ReadNodes] = later(s.Read[ReadNodes], failedAt.Add(period))
	}

	if !m.server.broken {
		s.Decide = m.server.silentAt(period)
		if m.confirming(now, t) {
			s.Decide = earlier(s.Decide, m.confirmBy(t))
		}
	}
	if until := m.overrides.HoldUntil; until.After(now) && (s.Decide.IsZero() || until.Before(s.Decide)) {
		s.Decide = until
	}
	return s
}

// nextLeaseList is the first moment at which a lease list could change the phase. Listing
// then, and not merely before the deadline, leaves the dependents the most time
// to stop in order.
func (m *Monitor) nextLeaseList(t summary) time.Time {
	seenAt, period := m.leases.seenAt, m.leases.period

	next := seenAt.Add(LateAfter(period))
	if t.allLateAt.After(seenAt) { // whatever the node list has got wrong
		next = earlier(next, t.allLateAt)
	}
	if at, ok := t.earliestMeltdown(); ok {
		next = earlier(next, at)
	}
	if m.state.phase.Held() || m.leases.undated || t.meltdown() {
		next = earlier(next, seenAt.Add(period/2))
	}
	if t.meltdown() && !m.reconnected() {
		next = earlier(next, m.reconnectBy())
	}
	if m.state.phase == Recovering && !m.state.recovery.settledSince.IsZero() {
		next = earlier(next, m.state.endAt(period))
	}
	return later(next, seenAt.Add(period/10))
}

// nextNodeList keeps reading nodes, which are ten times the size of leases, to
// the moments when the answer can matter.
func (m *Monitor) nextNodeList(t summary) time.Time {
	switch {
	case m.leases.nodesListedAt.IsZero(), m.unconfirmed(t), 10*t.unlisted > len(m.leases.nodes):
		return m.leases.seenAt
	case m.state.phase.Held():
		return m.leases.nodesListedAt.Add(max(m.cfg.Grace, m.leases.period))
	case t.silent >= 2 && t.excludedLateAt.After(m.leases.nodesListedAt):
		// New nodes are often left out at first, and may count by now.
		return m.leases.seenAt
	case t.silent >= max(2, t.quorum/2):
		return m.leases.nodesListedAt.Add(max(m.cfg.Grace, m.leases.period))
	default:
		return m.leases.nodesListedAt.Add(nodeListMaxAge)
	}
}

// retryAt is eager while the race can still be won, and then spares a cluster
// that is plainly in other trouble.
func (m *Monitor) retryAt(failedAt time.Time) time.Time {
	if failedAt.Sub(m.server.lostAt) < m.cfg.Grace {
		return failedAt.Add(m.leases.period / 4)
	}
	return failedAt.Add(m.leases.period)
}
