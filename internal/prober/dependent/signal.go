package dependent

import (
	"context"
	"time"
)

const (
	// pollInterval paces the wait for a workload to stop or to become ready,
	// should its watch be down.
	pollInterval = 2 * time.Second

	firstRetry = 200 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// signal remembers that something has happened until someone waits for it. A
// nil signal is never raised.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait returns when s is raised or d has passed, or with an error when ctx ends.
func (s signal) wait(ctx context.Context, d time.Duration) error {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func sleep(ctx context.Context, d time.Duration) error { return signal(nil).wait(ctx, d) }

// backoff is the wait before the next retry, given the last one or zero.
func backoff(last time.Duration) time.Duration { return min(max(2*last, firstRetry), lastRetry) }
