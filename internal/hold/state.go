package hold

import "time"

// Phase is where a cluster stands in the life of a hold.
type Phase int

const (
	// Unknown means that no verdict has been possible yet.
	Unknown Phase = iota
	// Steady means that there is no hold.
	Steady
	// Total is a hold with too few nodes renewing to carry the traffic.
	Total
	// Partial is a hold during which a fifth or more of the workload nodes renew.
	Partial
	// GaveWay is a hold that has been partial for [Config.PartialTimeout], or in
	// which some workload node has renewed for three times that: the late nodes may
	// have really died, and are to be marked NotReady.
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

// state is the hold's state machine. It is a value, and the next methods of the
// events below are the only code that makes one.
//
//	Unknown --calm--> Steady <-----------------------------------+
//	   |                |                                        |
//	meltdown         meltdown                         calm until endAt, or notRecorded
//	   v                v                                        |
//	+---------------------------------+ -------calm------> Recovering
//	| Total <--> Partial <--> GaveWay |                       |  ^
//	|   ^-------------------------^   | <-----meltdown--------+  |
//	+---------------------------------+               resumed, from Unknown or Steady
//
// It takes [Config.FailureFraction] of the nodes to begin a hold, and half of that
// to keep it while one of them is not marked. Steady is settling for a while after a
// hold: see [Verdict.Settling].
// planned leads from any phase to Total.
// A release changes no phase by itself, but lets a hold end sooner: see [Overrides].
//
// Invariants:
//   - hold is zero unless the phase is held, recovery unless it is Recovering, and
//     settling unless it is Steady.
//   - Time alone changes no phase. Timeouts are measured between lease lists, so a
//     blind Monitor neither begins a hold nor ends one. Only [Verdict.GivesWay] can change.
//   - The phase is never GaveWay while no workload node renews.
//   - A hold is never partial before it has begun.
type state struct {
	phase    Phase
	hold     hold
	recovery recovery
	settling settling
	history  history
}

type hold struct {
	since        time.Time
	onset        time.Time // when it became due: before since, if the outage is older than the Monitor
	partialSince time.Time // zero while under a fifth of the workload nodes renew
	renewedSince time.Time // zero while none does
	scaleDownBy  time.Time
	gap          bool // the cluster has gone unobserved since the last meltdown or calm
	long         bool // a quorum has been late for a whole grace
}

// givesWayAt is zero if the hold stands for as long as nothing changes.
func (h hold) givesWayAt(cfg Config) time.Time {
	return soonest(cfg.timeoutAt(1, h.partialSince), cfg.timeoutAt(3, h.renewedSince))
}

type recovery struct {
	settledSince time.Time // since when the calm has been observed, with no new low
	fewestLate   int       // at settledSince
}

// settling is the wait of the later levels after a hold.
type settling struct {
	until   time.Time // at least
	readyBy time.Time // at most, for renewing nodes to be Ready
}

// history outlasts a hold.
type history struct {
	calmAt     time.Time // the last calm that found no hold
	calmSince  time.Time // the first calm after the last meltdown; zero during one
	relapsedAt time.Time // when a meltdown last returned during recovery
	endedAt    time.Time // when the last hold ended

	// A long cut that keeps returning must not have machines replaced in its pauses.
	wait      time.Duration // how long a calm must last for the next hold to settle
	waitUntil time.Time     // a hold that begins later does not wait
}

func (s state) endAt(period time.Duration) time.Time {
	return s.recovery.settledSince.Add(period)
}

func (s state) ended(at time.Time) state {
	s.history.endedAt = at
	return state{phase: Steady, history: s.history}
}

// An event takes one state to the next.
type event interface{ next(state) state }

// meltdown is a lease list in which a quorum of the nodes is late.
type meltdown struct {
	summary
	overrides Overrides
	cfg       Config
}

func (e meltdown) next(s state) state {
	// The cluster may have recovered and failed anew while nobody observed it. A
	// release of the first outage must not leave it unprotected in the second.
	if s.hold.gap && e.overrides.releases(s.hold.onset) && !e.overrides.releases(e.onset()) {
		s = state{phase: Steady, history: s.history}
	}
	h, past := s.hold, s.history
	switch {
	case !s.phase.Held():
		h = hold{since: e.at, onset: later(e.onset(), past.endedAt)}
		if e.at.After(past.waitUntil) {
			past.wait = 0
		}
	case !past.calmSince.IsZero():
		past.relapsedAt = e.at
	}
	h.scaleDownBy, h.gap, past.calmSince = e.scaleDownBy, false, time.Time{}
	h.partialSince = lasting(e.partial(), h.partialSince, e.at)
	h.renewedSince = lasting(e.renewing > 0, h.renewedSince, e.at)
	h.long = h.long || e.at.Sub(e.onset()) >= e.cfg.Grace

	// Nodes fall silent, and return, over a whole period. Until one has passed,
	// a total outage seems partial too.
	switch {
	case h.renewedSince.IsZero() || e.at.Sub(h.renewedSince) < e.period:
	case reached(h.givesWayAt(e.cfg), e.at):
		return state{phase: GaveWay, hold: h, history: past}
	case e.partial() && e.at.Sub(h.partialSince) >= e.period:
		return state{phase: Partial, hold: h, history: past}
	}
	return state{phase: Total, hold: h, history: past}
}

// lasting returns since when a condition has been true, or zero if it is not.
func lasting(condition bool, since, now time.Time) time.Time {
	if !condition {
		return time.Time{}
	}
	return soonest(since, now)
}

// calm is a lease list in which no quorum is late.
type calm struct {
	summary
	overrides Overrides
	ready     bool // all nodes that renew again are known to be Ready
}

func (e calm) next(s state) state {
	released := e.overrides.releases(s.hold.onset)
	if !s.phase.Held() || released && s.hold.gap {
		s.history.calmAt = e.at
		return e.settle(state{phase: Steady, settling: s.settling, history: s.history})
	}
	s.phase, s.hold.gap = Recovering, false
	if s.history.calmSince.IsZero() {
		s.history.calmSince = e.at
	}
	// While nodes are still returning, the controller manager would meet a
	// half-recovered cluster. Only a new low restarts the wait, so that one
	// flapping node cannot prolong it for ever.
	if s.recovery.settledSince.IsZero() || e.late < s.recovery.fewestLate {
		s.recovery = recovery{settledSince: e.at, fewestLate: e.late}
	}
	switch {
	case e.at.Before(s.endAt(e.period)):
		return s
	case released: // everything has been restored already
		return s.ended(e.at)
	}

	next := s.ended(e.at)
	next.settling = settling{until: later(e.at, s.history.calmSince.Add(s.history.wait)), readyBy: e.at.Add(readyTimeout)}
	if s.hold.long {
		next.history.wait = min(2*max(s.history.wait, e.period), relapseWindow)
		next.history.waitUntil = next.settling.until.Add(relapseWindow)
	}
	return e.settle(next)
}

func (e calm) settle(s state) state {
	if reached(s.settling.until, e.at) && (e.ready || reached(s.settling.readyBy, e.at)) {
		s.settling = settling{}
	}
	return s
}

// blind is a moment at which the cluster cannot be read.
type blind struct{}

func (blind) next(s state) state {
	s.recovery, s.hold.gap = recovery{}, s.phase.Held()
	return s
}

// planned is a moment at which a planned hold is in force. None of the hold's
// timeouts runs until that has expired.
type planned struct{ at, scaleDownBy time.Time }

func (e planned) next(s state) state {
	if !s.phase.Held() {
		s.hold.since, s.hold.onset, s.history.wait = e.at, e.at, 0
	}
	s.hold.partialSince, s.hold.renewedSince = time.Time{}, time.Time{}
	s.hold.scaleDownBy, s.hold.gap = e.scaleDownBy, true
	s.history.calmSince = time.Time{}
	return state{phase: Total, hold: s.hold, history: s.history}
}

// resumed is the discovery of a hold that another process began.
type resumed struct{ since, partialSince time.Time }

func (e resumed) next(s state) state {
	if !s.phase.Held() {
		s = state{phase: Recovering, hold: hold{onset: e.since, partialSince: e.partialSince, renewedSince: e.partialSince}, history: s.history}
	} else if !e.partialSince.IsZero() {
		for _, t := range []*time.Time{&s.hold.partialSince, &s.hold.renewedSince} {
			if t.Equal(s.hold.since) { // nothing seen here says otherwise
				*t = e.partialSince
			}
		}
	}
	s.hold = s.hold.beginningAt(e.since)
	s.hold.onset, s.hold.gap = earlier(s.hold.onset, e.since), true
	return s
}

// notRecorded is the discovery that the last leader has left no hold. It has
// then ended one that is recovering here, or the part of one before its relapse.
type notRecorded struct{ at time.Time }

func (e notRecorded) next(s state) state {
	switch {
	case s.phase == Recovering:
		return s.ended(e.at)
	case s.phase.Held():
		s.hold = s.hold.beginningAt(later(s.hold.since, s.history.relapsedAt))
	}
	return s
}

func (h hold) beginningAt(since time.Time) hold {
	h.since = since
	for _, t := range []*time.Time{&h.partialSince, &h.renewedSince} {
		if !t.IsZero() {
			*t = later(*t, since)
		}
	}
	return h
}
