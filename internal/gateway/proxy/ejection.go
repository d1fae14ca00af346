package proxy

import (
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
)

const (
	// An endpoint is ejected when it has failed so many requests in a row, and another has served as many. It takes more
	// once half of the endpoints are out, so that neither an overload nor a few bad requests leave all to one pod.
	ejectAfter, ejectAfterHalf = 5, 25
	// An ejection lasts twice as long as the one before, until a request succeeds.
	firstEjection, longestEjection = 5 * time.Second, 40 * time.Second
)

// epoch lets a time fit an atomic number, and still be monotonic.
var epoch = time.Now()

// standing is what requests have shown of an endpoint. An ejected one is used only if no other can be.
type standing struct {
	failures atomic.Int32 // in a row
	// doubt is set to ejectAfterHalf by a failure, and lowered by each success.
	doubt        atomic.Int32
	ejectedUntil atomic.Int64 // since epoch, or zero
	lastEjection atomic.Int64 // its duration, or zero after a success
}

func (s *standing) ejected() bool {
	until := s.ejectedUntil.Load()
	if until == 0 {
		return false
	}
	if time.Since(epoch) < time.Duration(until) {
		return true
	}
	s.ejectedUntil.CompareAndSwap(until, 0)
	return false
}

func (s *standing) succeeded() {
	if doubt := s.doubt.Load(); doubt > 0 {
		s.doubt.CompareAndSwap(doubt, doubt-1)
		s.failures.Store(0)
		s.lastEjection.Store(0)
	}
}

// successes returns how many requests in a row have succeeded, as far as that matters. A new endpoint has no failure.
func (s *standing) successes() int32 { return ejectAfterHalf - s.doubt.Load() }

// failed counts a request. After an ejection, the first failure brings about the next.
func (e *endpoint) failed(cause string) {
	e.doubt.Store(ejectAfterHalf)
	if e.failures.Load() < ejectAfterHalf {
		e.failures.Add(1)
	}
	if failures := e.failures.Load(); failures >= ejectAfter && !e.ejected() {
		e.ejectIf(cause, func(most bool, successes int32) bool {
			return min(failures, successes) >= ejectAfterHalf || !most && successes >= ejectAfter
		})
	}
}

// silent is for an endpoint that gives no sign of life, which no client can bring about. It reports whether it is out.
func (e *endpoint) silent() bool {
	e.doubt.Store(ejectAfterHalf)
	return e.ejectIf("it does not answer", func(_ bool, successes int32) bool { return successes > 0 })
}

// ejectIf compares an endpoint with the others, since a fault that all share is not the pod's. It tells justified whether
// most endpoints would then be out, and the longest run of successes among those that remain.
func (e *endpoint) ejectIf(cause string, justified func(most bool, successes int32) bool) (ejected bool) {
	b := e.backend
	b.ejecting.Lock()
	defer b.ejecting.Unlock()
	if e.ejected() {
		return true
	}
	out, successes := 1, int32(0)
	endpoints := b.current.Load().endpoints
	for _, other := range endpoints {
		switch {
		case other == e:
		case other.ejected() || other.state() == health.Unhealthy:
			out++
		default:
			successes = max(successes, other.successes())
		}
	}
	if !justified(2*out > len(endpoints), successes) {
		return false
	}
	duration := min(max(2*time.Duration(e.lastEjection.Load()), firstEjection), longestEjection)
	e.lastEjection.Store(int64(duration))
	e.eject(duration, cause)
	return true
}

// unreachable ejects at once. Otherwise every request whose turn falls on a vanished pod would wait for the connect
// timeout. It does so briefly, since trying again fails no request.
func (e *endpoint) unreachable(cause error) {
	b := e.backend
	b.connectFailures.Add(1)
	b.ejecting.Lock()
	defer b.ejecting.Unlock()
	if !e.ejected() {
		e.eject(firstEjection, cause.Error())
	}
}

func (e *endpoint) eject(duration time.Duration, cause string) {
	e.ejectedUntil.Store(int64(time.Since(epoch) + duration))
	e.backend.ejections.Add(1)
	e.logger().Info("Endpoint is ejected", "for", duration.String(), "cause", cause)
}
