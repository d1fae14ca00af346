package admin

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// wrapper lets client-go find the transport below it, or that logs a warning at each timeout.
type wrapper struct {
	next http.RoundTripper
	roundTripper
}

func (w wrapper) WrappedRoundTripper() http.RoundTripper { return w.next }

// hostClock tells the API server's time from the Date of its answers. An
// operator's own clock must neither date an override nor declare a leader dead.
type hostClock struct {
	ahead atomic.Int64 // of the local clock, in nanoseconds
}

// now is up to a second behind, and never ahead.
func (c *hostClock) now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

func (c *hostClock) wrap(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil {
			if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
				c.ahead.Store(int64(time.Until(date)))
			}
		}
		return response, err
	}}
}

type gateKey struct{}

// withGate returns a context under which each write waits for gate's consent.
// Restoring takes minutes and retries by itself, so this is the one place that
// comes just before all of its writes.
func withGate(ctx context.Context, gate func() error) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

func gateWrites(next http.RoundTripper) http.RoundTripper {
	return wrapper{next, func(r *http.Request) (*http.Response, error) {
		if gate, ok := r.Context().Value(gateKey{}).(func() error); ok && r.Method != http.MethodGet {
			if err := gate(); err != nil {
				return nil, err
			}
		}
		return next.RoundTrip(r)
	}}
}
