package dependent

import (
	"context"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// limits apply to the requests of one step.
type limits struct {
	limiter flowcontrol.RateLimiter // nil for none
	timeout time.Duration
}

// withLimits makes one request. Its timeout starts after the wait for the rate limit,
// so that a long queue is not reported as a failure of the workload.
func withLimits[T any](ctx context.Context, p limits, request func(context.Context) (T, error)) (T, error) {
	if p.limiter != nil {
		if err := p.limiter.Wait(ctx); err != nil {
			var none T
			return none, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return request(ctx)
}

const (
	// pollInterval is how often a workload that is stopping or starting is read, in
	// case its watch is down.
	pollInterval = 2 * time.Second

	firstRetry = 200 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// backoff is the wait before the next retry, given the last one or zero.
func backoff(last time.Duration) time.Duration { return min(max(2*last, firstRetry), lastRetry) }
