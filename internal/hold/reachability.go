package hold

import "time"

// Request is a kind of reading that a [Schedule] asks for.
type Request int

const (
	// ReadPing is any cheap request that passes through the API server's storage.
	ReadPing Request = iota
	// ReadLeases yields a [LeaseList].
	ReadLeases
	// ReadNodes yields a [NodeList].
	ReadNodes

	// Requests is the number of kinds.
	Requests
)

// Failure is why a request got no usable answer.
type Failure int

const (
	// Unreachable is any failure that may pass by itself.
	Unreachable Failure = iota
	// Unauthorized means that the credentials are refused, missing or unusable.
	Unauthorized
)

// reachability tracks whether the API server can be read, and since when.
//
// An API server that was away leaves the leases just as a cut would. So an
// interruption matters even when it is over, and its end is remembered.
type reachability struct {
	lastAnswer Exchange
	failedAt   [Requests]time.Time // zero once the failure has been made good

	lostAt     time.Time // start of the present blindness, or zero
	refusedAt  time.Time // since when each of its failures was Unauthorized, or zero
	regainedAt time.Time // first answer after the last interruption
	broken     bool      // no answer since the last interruption
}

func (s *reachability) blind() bool {
	return s.failedAt != [Requests]time.Time{}
}

func (s *reachability) fail(r Request, why Failure, now time.Time) {
	if !s.blind() {
		s.lostAt, s.refusedAt = now, time.Time{}
	}
	if why != Unauthorized {
		s.refusedAt = time.Time{}
	} else if s.refusedAt.IsZero() {
		s.refusedAt = now
	}
	s.failedAt[r], s.broken = now, true
}

// checkSilence treats an API server that has not answered for a whole period as
// away. Requests to it may be hanging, and take much longer to fail.
func (s *reachability) checkSilence(now time.Time, period time.Duration) {
	if !s.broken && !now.Before(s.silentAt(period)) {
		s.fail(ReadPing, Unreachable, now)
	}
}

func (s *reachability) silentAt(period time.Duration) time.Time {
	return s.lastAnswer.Received.Add(period)
}

func (s *reachability) answer(r Request, e Exchange, period time.Duration) {
	if !s.lastAnswer.Received.IsZero() {
		s.checkSilence(e.Received, period)
	}
	if s.broken {
		s.regainedAt, s.broken = e.Received, false
	}
	s.lastAnswer = Exchange{Sent: later(s.lastAnswer.Sent, e.Sent), Received: later(s.lastAnswer.Received, e.Received)}

	// An answered ping ends an interruption, but only a lease list ends the blindness.
	switch r {
	case ReadLeases:
		s.failedAt[ReadLeases], s.failedAt[ReadPing] = time.Time{}, time.Time{}
	case ReadNodes:
		s.failedAt[ReadNodes] = time.Time{}
	default:
	}
}
