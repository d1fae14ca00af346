package hold

import "time"

// releaseSlack covers the two times that a release's date is cut to the second:
// by the clock that it is read from, and by its format.
const releaseSlack = 2 * stampResolution

// Overrides are what an operator has asked for. Both are dates, so that they need
// not be taken back: whoever obeys them may have no right to.
type Overrides struct {
	// HoldUntil is the end of a planned hold, which stands whatever the leases
	// say, and outranks a release. Then it ends like any other, on evidence.
	HoldUntil time.Time `json:"holdUntil,omitzero"`
	// ReleasedAt ends the hold that was due at that time, and no later one.
	ReleasedAt time.Time `json:"releasedAt,omitzero"`
}

// Planned reports whether a planned hold is in force.
func (o Overrides) Planned(now time.Time) bool { return now.Before(o.HoldUntil) }

// Equal reports whether o and other ask for the same.
func (o Overrides) Equal(other Overrides) bool {
	return o.HoldUntil.Equal(other.HoldUntil) && o.ReleasedAt.Equal(other.ReleasedAt)
}

// release reports whether the hold that became due at onset is released.
func (o Overrides) release(onset time.Time) bool {
	return !o.ReleasedAt.IsZero() && onset.Before(o.ReleasedAt.Add(releaseSlack))
}

// SetOverrides replaces the orders.
func (m *Monitor) SetOverrides(orders Overrides) { m.orders = orders }

func (m *Monitor) released() bool { return m.hold.phase.Held() && m.orders.release(m.hold.onset) }

// plan keeps a planned hold in force. Its deadline assumes that the work begins
// at once, and no timer of the hold runs before it expires.
func (m *Monitor) plan(now time.Time, t tally) {
	h := &m.hold
	if !h.phase.Held() {
		h.since, h.onset, h.releaseWait = now, now, 0
	}
	h.phase, h.partialSince, h.calmSince, h.settledSince = Total, time.Time{}, time.Time{}, time.Time{}
	h.lowerBy = now.Add(LowerWithin(m.cfg.Grace) - m.fleet.period)
	if t.meltdown() {
		h.lowerBy = t.lowerBy
	}
	h.unwatched = true
}

// review ends a released hold that cannot be shown to be still the same one. A
// cluster may have recovered and failed anew while nobody judged it, and must
// not be left unprotected for that.
func (m *Monitor) review(t tally) {
	if m.hold.unwatched && m.released() && (!t.meltdown() || !m.orders.release(t.onset)) {
		m.hold.phase = Steady
	}
	m.hold.unwatched = false
}
