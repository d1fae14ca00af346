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

func (m *Monitor) schedule(now time.Time, t tally) Schedule {
	var s Schedule
	period := m.fleet.period

	s.Read[ReadPing] = later(m.sight.lastAnswer.Sent, m.sight.failedAt[ReadPing]).Add(period / 2)
	s.Read[ReadLeases] = m.nextLook(t)
	if m.fleet.seenAt.IsZero() {
		s.Read[ReadPing] = later(s.Read[ReadPing], m.sight.lastAnswer.Received.Add(period/2))
		s.Read[ReadLeases] = now
	} else {
		s.Read[ReadNodes] = m.nextCensus(t)
	}

	if failedAt := later(m.sight.failedAt[ReadLeases], m.sight.failedAt[ReadPing]); !failedAt.IsZero() {
		s.Read[ReadLeases] = m.retryAt(failedAt)
	}
	if failedAt := m.censusFailedAt; failedAt.After(m.fleet.censusAt) {
		s.Read[ReadNodes] = later(s.Read[ReadNodes], failedAt.Add(period))
	}

	if !m.sight.broken {
		s.Decide = m.sight.silentAt(period)
		if m.confirming(now, t) {
			s.Decide = earlier(s.Decide, m.confirmBy(t))
		}
	}
	if until := m.orders.HoldUntil; until.After(now) && (s.Decide.IsZero() || until.Before(s.Decide)) {
		s.Decide = until
	}
	return s
}

// nextLook is the first moment at which a look could change the phase. Looking
// then, and not merely before the deadline, leaves the dependents the most time
// to stop in order.
func (m *Monitor) nextLook(t tally) time.Time {
	seenAt, period := m.fleet.seenAt, m.fleet.period

	next := seenAt.Add(LateAfter(period))
	if t.allLateAt.After(seenAt) { // whatever the census has got wrong
		next = earlier(next, t.allLateAt)
	}
	if at, ok := t.earliestMeltdown(); ok {
		next = earlier(next, at)
	}
	if m.hold.phase.Held() || m.fleet.undated || t.meltdown() {
		next = earlier(next, seenAt.Add(period/2))
	}
	if t.meltdown() && !m.reconnected() {
		next = earlier(next, m.reconnectBy())
	}
	if m.hold.phase == Recovering && !m.hold.settledSince.IsZero() {
		next = earlier(next, m.hold.releaseAt(period))
	}
	return later(next, seenAt.Add(period/10))
}

// nextCensus keeps reading nodes, which are ten times the size of leases, to
// the moments when the answer can matter.
func (m *Monitor) nextCensus(t tally) time.Time {
	switch {
	case m.fleet.censusAt.IsZero(), m.unconfirmed(t), 10*t.unsurveyed > len(m.fleet.nodes):
		return m.fleet.seenAt
	case m.hold.phase.Held():
		return m.fleet.censusAt.Add(max(m.cfg.Grace, m.fleet.period))
	case t.silent >= 2 && t.excludedLateAt.After(m.fleet.censusAt):
		// New nodes are often left out at first, and may count by now.
		return m.fleet.seenAt
	case t.silent >= max(2, t.quorum/2):
		return m.fleet.censusAt.Add(max(m.cfg.Grace, m.fleet.period))
	default:
		return m.fleet.censusAt.Add(censusMaxAge)
	}
}

// retryAt is eager while the race can still be won, and then spares a cluster
// that is plainly in other trouble.
func (m *Monitor) retryAt(failedAt time.Time) time.Time {
	if failedAt.Sub(m.sight.lostAt) < m.cfg.Grace {
		return failedAt.Add(m.fleet.period / 4)
	}
	return failedAt.Add(m.fleet.period)
}
