package history

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"

	"github.com/prometheus/client_golang/api"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A server that says it is busy gets about half a minute. A broken connection gets a
	// second, since it more often means that the server is gone.
	busyRetries   = 7
	brokenRetries = 2
	firstPause    = 250 * time.Millisecond
	// longestPause bounds Retry-After.
	longestPause = time.Minute
)

// retrying repeats a request that failed for a reason that passes. Queries change nothing,
// so that is safe, and one failure in thousands of them would lose the whole run.
type retrying struct{ api.Client }

func (r retrying) Do(ctx context.Context, req *http.Request) (*http.Response, []byte, error) {
	for attempt := 0; ; attempt++ {
		resp, body, err := r.Client.Do(ctx, req)
		if attempt >= retries(resp, err) {
			return resp, body, err
		}
		pause := wait.Jitter(firstPause<<attempt, 0.25)
		if err == nil {
			pause = max(pause, retryAfter(resp.Header))
		}
		if worker.Sleep(ctx, pause) != nil {
			return nil, nil, context.Cause(ctx)
		}
		if req.GetBody != nil {
			req = req.Clone(ctx)
			if req.Body, err = req.GetBody(); err != nil {
				return nil, nil, err
			}
		}
	}
}

func retries(resp *http.Response, err error) int {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return brokenRetries
	case err != nil:
		return 0
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return busyRetries
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusGatewayTimeout:
		return brokenRetries
	}
	return 0
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if at, err := http.ParseTime(value); err == nil {
		return min(time.Until(at), longestPause)
	}
	seconds, _ := strconv.ParseUint(value, 10, 16) // Too large a number gives the largest, and anything else 0.
	return min(time.Duration(seconds)*time.Second, longestPause)
}
