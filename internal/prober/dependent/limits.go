package dependent

import (
	"context"
	"time"

	"k8s.io/client-go/util/flowcontrol"
)

// pace is the limits on the requests of one step.
type limits struct {
	limiter flowcontrol.RateLimiter // nil for none
	timeout time.Duration
}

// withLimits makes one request. Its timeout starts when its turn has come, so that a
// long queue is slow, but no fault of the workload.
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
