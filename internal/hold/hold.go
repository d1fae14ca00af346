package hold

import "time"

// Phase is where a cluster stands in the life of a hold.
type Phase int

const (
	// Unknown means that no verdict has been possible yet.
	Unknown Phase = iota
	// Steady means that there is no hold.
	Steady
	// Total is a hold with too few nodes renewing to carry the traffic. It
	// stands for as long as that lasts.
	Total
	// Partial is a hold during which a fifth or more of the nodes renew.
	Partial
	// GaveWay is a partial hold that has outlasted [Config.PartialTimeout]: the
	// late nodes may have really died, and are to be marked.
	GaveWay
	// Recovering is a hold whose meltdown is over, waiting for proof that it
	// stays so.
	Recovering
)

// Held reports whether p is part of a hold.
func (p Phase) Held() bool { return p >= Total }

func (p Phase) String() string {
	return [...]string{"unknown", "steady", "total", "partial", "gave-way", "recovering"}[p]
}

// hold is the state machine over [Phase]. All its times are those of looks, so
// nothing changes without evidence.
type machine struct {
	phase   Phase
	since   time.Time
	lowerBy time.Time
	// onset is when the hold became due. That is before since if the outage is
	// older than the Monitor.
	onset time.Time
	// unwatched means that there has been a gap in judging since the last look.
	unwatched bool

	partialSince time.Time // zero while too few nodes renew
	relapsedAt   time.Time // when a meltdown last returned during recovery
	calmSince    time.Time // the first look after the last meltdown; zero during one
	settledSince time.Time // since when the calm has been watched, with no new low
	fewestLate   int       // at settledSince

	releaseWait time.Duration
	releasedAt  time.Time
}

func (h *machine) begin(at time.Time, period time.Duration) {
	if !h.releasedAt.IsZero() && at.Sub(h.releasedAt) <= relapseWindow {
		h.releaseWait = min(2*h.releaseWait, relapseWindow)
	} else {
		h.releaseWait = period
	}
	h.since, h.partialSince = at, time.Time{}
}

// meltdown records a look at which a quorum was late.
func (h *machine) meltdown(at time.Time, t tally, period, partialTimeout time.Duration) {
	if !h.phase.Held() {
		h.begin(at, period)
		h.onset = later(t.onset, h.releasedAt)
	} else if !h.calmSince.IsZero() {
		h.relapsedAt = at
	}
	h.lowerBy, h.calmSince, h.settledSince = t.lowerBy, time.Time{}, time.Time{}
	switch {
	case !t.partial():
		h.partialSince = time.Time{}
	case h.partialSince.IsZero():
		h.partialSince = at
	}

	// Nodes fall silent, and return, over a whole period. Until one has passed,
	// a total outage looks partial too.
	switch partialFor := at.Sub(h.partialSince); {
	case h.partialSince.IsZero() || partialFor < period:
		h.phase = Total
	case partialTimeout == 0 || partialFor < partialTimeout:
		h.phase = Partial
	default:
		h.phase = GaveWay
	}
}

// calm records a look at which no quorum was late.
func (h *machine) calm(at time.Time, t tally, period time.Duration) {
	if !h.phase.Held() {
		h.phase = Steady
		return
	}
	if h.calmSince.IsZero() {
		h.calmSince = at
	}
	// While nodes are still returning, the controller manager would meet a
	// half-recovered fleet. Only a new low restarts the wait, so that one
	// flapping node cannot prolong it for ever.
	if h.settledSince.IsZero() || t.late < h.fewestLate {
		h.settledSince, h.fewestLate = at, t.late
	}
	h.phase = Recovering
	if h.releaseWait == 0 { // resumed before R was known
		h.releaseWait = period
	}
	if !at.Before(h.releaseAt(period)) {
		h.phase, h.releasedAt = Steady, at
	}
}

// releaseAt needs only the last period of the wait to have been watched. The whole
// can be minutes, and a cluster that fails a request that often would stay held.
func (h *machine) releaseAt(period time.Duration) time.Time {
	return later(h.calmSince.Add(h.releaseWait), h.settledSince.Add(period))
}

func (h *machine) resume(since, partialSince time.Time) {
	if !h.phase.Held() {
		h.phase, h.partialSince, h.settledSince = Recovering, partialSince, time.Time{}
		h.onset = since
	} else if !partialSince.IsZero() && h.partialSince.Equal(h.since) { // nothing seen here says otherwise
		h.partialSince = partialSince
	}
	h.date(since)
	h.onset, h.unwatched = earlier(h.onset, since), true
}

// unrecorded drops what another process has released already: a hold that is
// recovering, or the part of one before its relapse.
func (h *machine) unrecorded(at time.Time) {
	switch {
	case h.phase == Recovering:
		h.phase, h.releasedAt = Steady, at
	case h.phase.Held():
		h.date(later(h.since, h.relapsedAt))
	}
}

// date sets when the hold began. It cannot have been partial before that.
func (h *machine) date(since time.Time) {
	h.since = since
	if !h.partialSince.IsZero() {
		h.partialSince = later(h.partialSince, since)
	}
}
