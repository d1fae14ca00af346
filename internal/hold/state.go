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
	// late nodes may have really died, and are to be marked NotReady.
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
//	| Total <--> Partial --> GaveWay  |                       |  ^
//	|   ^-----------------------+     | <-----meltdown--------+  |
//	+---------------------------------+               resumed, from Unknown or Steady
//
// planned leads from any phase to Total, and restarted from Recovering to Unknown.
// A release changes no phase by itself, but lets a hold end sooner: see [Overrides].
//
// Invariants:
//   - hold is zero unless the phase is held, and recovery unless it is Recovering.
//   - Time alone changes nothing. Timeouts are measured between lease lists, so
//     a blind Monitor neither begins a hold, nor gives way, nor ends one.
//   - A hold is never partial before it has begun.
type state struct {
	phase    Phase
	hold     hold
	recovery recovery
	history  history
}

type hold struct {
	since        time.Time
	onset        time.Time // when it became due: before since, if the outage is older than the Monitor
	partialSince time.Time // zero while too few nodes renew
	scaleDownBy  time.Time
	gap          bool // the cluster has gone unobserved since the last meltdown or calm
}

type recovery struct {
	settledSince time.Time // since when the calm has been observed, with no new low
	fewestLate   int       // at settledSince
}

// history outlasts a hold, so that a fault which keeps returning is held longer.
type history struct {
	calmSince  time.Time     // the first calm after the last meltdown; zero during one
	relapsedAt time.Time     // when a meltdown last returned during recovery
	endedAt    time.Time     // when the last hold ended
	wait       time.Duration // how long a calm must last to end the hold; zero means R
}

// endAt needs only the last period of the wait to have been observed. The whole
// can be minutes, and a cluster that fails a request that often would stay held.
func (s state) endAt(period time.Duration) time.Time {
	return later(s.history.calmSince.Add(s.history.wait), s.recovery.settledSince.Add(period))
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
	overrides      Overrides
	partialTimeout time.Duration
}

func (e meltdown) next(s state) state {
	// The cluster may have recovered and failed anew while nobody observed it. A
	// release of the first outage must not leave it unprotected in the second.
	if s.hold.gap && e.overrides.releases(s.hold.onset) && !e.overrides.releases(e.onset) {
		s = state{phase: Steady, history: s.history}
	}
	h, past := s.hold, s.history
	switch {
	case !s.phase.Held():
		h = hold{since: e.at, onset: later(e.onset, past.endedAt)}
		if !past.endedAt.IsZero() && e.at.Sub(past.endedAt) <= relapseWindow {
			past.wait = min(2*past.wait, relapseWindow)
		} else {
			past.wait = e.period
		}
	case !past.calmSince.IsZero():
		past.relapsedAt = e.at
	}
	h.scaleDownBy, h.gap, past.calmSince = e.scaleDownBy, false, time.Time{}
	switch {
	case !e.partial():
		h.partialSince = time.Time{}
	case h.partialSince.IsZero():
		h.partialSince = e.at
	}

	// Nodes fall silent, and return, over a whole period. Until one has passed,
	// a total outage seems partial too.
	switch partialFor := e.at.Sub(h.partialSince); {
	case h.partialSince.IsZero() || partialFor < e.period:
		return state{phase: Total, hold: h, history: past}
	case e.partialTimeout == 0 || partialFor < e.partialTimeout:
		return state{phase: Partial, hold: h, history: past}
	default:
		return state{phase: GaveWay, hold: h, history: past}
	}
}

// calm is a lease list in which no quorum is late.
type calm struct {
	summary
	overrides Overrides
}

func (e calm) next(s state) state {
	released := e.overrides.releases(s.hold.onset)
	if !s.phase.Held() || released && s.hold.gap {
		return state{phase: Steady, history: s.history}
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
	// A released hold protects nothing, and must be over before any relapse.
	if released || s.history.wait == 0 {
		s.history.wait = e.period
	}
	if e.at.Before(s.endAt(e.period)) {
		return s
	}
	return s.ended(e.at)
}

// blind is a moment at which the cluster cannot be read.
type blind struct{}

func (blind) next(s state) state {
	s.recovery, s.hold.gap = recovery{}, s.phase.Held()
	return s
}

// restarted is the recovery of a hold that [Overrides.ReleasedHold] names.
type restarted struct{}

func (restarted) next(state) state { return state{} }

// planned is a moment at which a planned hold is in force. None of the hold's
// timeouts runs until that has expired.
type planned struct{ at, scaleDownBy time.Time }

func (e planned) next(s state) state {
	if !s.phase.Held() {
		s.hold.since, s.hold.onset, s.history.wait = e.at, e.at, 0
	}
	s.hold.partialSince, s.hold.scaleDownBy, s.hold.gap = time.Time{}, e.scaleDownBy, true
	s.history.calmSince = time.Time{}
	return state{phase: Total, hold: s.hold, history: s.history}
}

// resumed is the discovery of a hold that another process began.
type resumed struct{ since, partialSince time.Time }

func (e resumed) next(s state) state {
	if !s.phase.Held() {
		s.phase, s.hold = Recovering, hold{onset: e.since, partialSince: e.partialSince}
	} else if !e.partialSince.IsZero() && s.hold.partialSince.Equal(s.hold.since) { // nothing seen here says otherwise
		s.hold.partialSince = e.partialSince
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
	if !h.partialSince.IsZero() {
		h.partialSince = later(h.partialSince, since)
	}
	return h
}
