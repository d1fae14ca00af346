package dependent

import (
	"context"
	"time"

	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// limits apply to the requests of one step.
type limits struct {
	queue    *throttle.Queue // nil for none
	priority throttle.Priority
	limiter  flowcontrol.RateLimiter // nil for none
	timeout  time.Duration
}

// withLimits makes one request. Its timeout starts after the wait for its turn,
// so that a long queue is not reported as a failure of the workload.
func withLimits[T any](ctx context.Context, p limits, request func(context.Context) (T, error)) (T, error) {
	done, err := p.admit(ctx)
	if err != nil {
		var none T
		return none, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	return request(ctx)
}

func (p limits) admit(ctx context.Context) (done func(), err error) {
	if p.queue != nil {
		return p.queue.Admit(ctx, p.priority, p.limiter)
	}
	if p.limiter != nil {
		err = p.limiter.Wait(ctx)
	}
	return func() {}, err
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
