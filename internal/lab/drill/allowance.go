package drill

import (
	"sync"
	"time"
)

const (
	// throttleDelay is what a limit of 2 requests a second adds to the marking of the drill's nodes.
	throttleDelay = 30 * time.Second
	// watchBackoff is how long after an API server's return its clients may be without their watches.
	watchBackoff = 30 * time.Second
)

// An allowance is the time by which other faults delay the marking of a dead node, as they
// would a stock controller manager's. Its methods may be called concurrently.
type allowance struct {
	mu    sync.Mutex
	total time.Duration
	// open counts the faults under way, restarts included. Their time up to counted is in total.
	open, restarts int
	counted        time.Time
	throttled      bool
}

// during allows the time that a fault takes, and then some more to recover from it.
func (a *allowance) during(recovery time.Duration, fault func() error) error {
	a.update(func() { a.open++ })
	defer a.update(func() { a.open, a.total = a.open-1, a.total+recovery })
	return fault()
}

// duringRestart allows the time until the watches are back. A controller manager dates a
// renewal by when it sees it, so a node that dies even after the restart is marked late.
func (a *allowance) duringRestart(restart func() error) error {
	add := func(n int) { a.update(func() { a.open, a.restarts = a.open+n, a.restarts+n }) }
	add(1)
	defer func() { time.AfterFunc(watchBackoff, func() { add(-1) }) }()
	return restart()
}

func (a *allowance) restarting() (restarting bool) {
	a.update(func() { restarting = a.restarts > 0 })
	return restarting
}

func (a *allowance) setThrottled(throttled bool) {
	a.update(func() {
		if throttled && !a.throttled {
			a.total += throttleDelay
		}
		a.throttled = throttled
	})
}

// deadline returns a function that reports whether limit has passed, beyond what is allowed from now on.
func (a *allowance) deadline(limit time.Duration) (passed func() bool) {
	var end time.Time
	a.update(func() {
		if end = time.Now().Add(limit - a.total); a.throttled {
			end = end.Add(throttleDelay)
		}
	})
	return func() (passed bool) {
		a.update(func() { passed = time.Now().After(end.Add(a.total)) })
		return passed
	}
}

func (a *allowance) update(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if a.open > 0 {
		a.total += now.Sub(a.counted)
	}
	a.counted = now
	change()
}
