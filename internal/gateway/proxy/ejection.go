package proxy

import (
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
)

const (
	// An endpoint is ejected when it has failed so many requests in a row. It takes more once half of the endpoints are
	// out, so that a client cannot empty a backend with a few bad requests.
	ejectAfter, ejectAfterHalf = 5, 25
	// An ejection lasts twice as long as the one before, until a request succeeds.
	firstEjection, longestEjection = 5 * time.Second, 40 * time.Second
)

// epoch lets a time fit an atomic number, and still be monotonic.
var epoch = time.Now()

// standing is what requests have shown of an endpoint. An ejected one is used only if no other can be.
type standing struct {
	failures     atomic.Int32 // in a row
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
	if s.failures.Load() > 0 {
		s.failures.Store(0)
		s.lastEjection.Store(0)
	}
}

// failed counts a request. After an ejection, the first failure brings about the next.
func (e *endpoint) failed(cause string) {
	if e.failures.Load() < ejectAfterHalf {
		e.failures.Add(1)
	}
	if e.failures.Load() >= ejectAfter && !e.ejected() {
		e.ejectIfOthersWork(cause)
	}
}

// silent is for an endpoint that gives no sign of life, which no client can bring about. It reports whether it is out.
func (e *endpoint) silent() bool {
	e.failures.Store(ejectAfterHalf)
	return e.ejectIfOthersWork("it does not answer")
}

// ejectIfOthersWork leaves an endpoint in if all fail alike, since the fault is then not the pod's.
func (e *endpoint) ejectIfOthersWork(cause string) (ejected bool) {
	b := e.backend
	b.ejecting.Lock()
	defer b.ejecting.Unlock()
	if e.ejected() {
		return true
	}
	var out, working int
	endpoints := b.current.Load().endpoints
	for _, other := range endpoints {
		switch {
		case other == e:
		case other.ejected() || other.state() == health.Unhealthy:
			out++
		case other.failures.Load() == 0:
			working++
		}
	}
	if working == 0 || 2*(out+1) > len(endpoints) && e.failures.Load() < ejectAfterHalf {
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
