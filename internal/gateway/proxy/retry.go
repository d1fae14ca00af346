package proxy

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// maxIgnored is how often a request is sent to endpoints that ignore it.
const maxIgnored = 5

// Each request earns a backend a fifth of a retry, so retries add at most 20% to the load of one that fails.
const (
	requestsPerRetry = 5
	// maxSavedRetries covers the requests in flight on an endpoint that dies.
	maxSavedRetries = 250
)

// retryBudget is full at its zero value.
type retryBudget struct {
	owed atomic.Int32 // in requests
}

func (b *retryBudget) earn() {
	if owed := b.owed.Load(); owed > 0 {
		b.owed.CompareAndSwap(owed, owed-1) // A lost race errs on the safe side.
	}
}

func (b *retryBudget) spend() bool {
	if b.owed.Add(requestsPerRetry) <= maxSavedRetries*requestsPerRetry {
		return true
	}
	b.owed.Add(-requestsPerRetry)
	return false
}

// isIdempotent follows RFC 9110, section 9.2.2. An upgrade is not, since it can run a command, as kubectl exec's does.
func (x *exchange) isIdempotent() bool {
	switch x.r.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return x.upgrade == ""
	}
	return false
}

func (x *exchange) retriesFailure() bool {
	if x.rule.Retry.Attempts == 0 {
		return x.failure == badResponse
	}
	return x.failure == badResponse || x.failure == timedOut || x.failure == unreachable
}

func (x *exchange) retriesStatus(status int) bool { return slices.Contains(x.rule.Retry.Codes, status) }

// retry prepares to send again a request that an endpoint may have acted on, and reports whether that is allowed.
func (x *exchange) retry(ctx context.Context) bool {
	backoff := x.rule.Retry.Backoff
	if deadline, limited := ctx.Deadline(); limited && time.Until(deadline) <= backoff {
		return false
	}
	if !x.isIdempotent() || x.retries >= max(x.rule.Retry.Attempts, 1) || ctx.Err() != nil ||
		!x.backend.retryBudget.spend() || !x.rewind() {
		return false
	}
	x.retries++
	x.backend.retries.Add(1)
	// If the endpoint has closed one idle connection, the others are about as old.
	x.out.Fresh = x.failure == badResponse
	if backoff > 0 {
		_ = worker.Sleep(ctx, backoff) // If ctx ends, the next try finds out.
	}
	return true
}

// resendIgnored is retry for a request that has had no effect, whatever its method.
func (x *exchange) resendIgnored() bool {
	if x.ignored++; x.ignored == maxIgnored {
		x.endpoint.failed("ignored a request")
		return false
	}
	return x.rewind()
}

func (x *exchange) rewind() bool { return x.out.Stream == nil || x.body.rewind() }
