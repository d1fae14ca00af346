package proxy

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// fairWait is how long a client must have waited for its giving up to count against the endpoint.
const fairWait = time.Second

// forward sends the request to the chosen backend, as often as it may, and passes on the response.
func (x *exchange) forward(ctx context.Context) {
	spec := x.backend.current.Load().spec
	ctx, cancel := withTimeout(ctx, shortest(x.rule.Timeouts.Request, spec.Policy.Timeout, x.grpcTimeout()))
	defer cancel()

	x.pin, x.cookie = requestAffinity(spec.Policy.Affinity, x.r, x.client)
	if x.cookie != nil {
		x.cookie.Secure = x.filtered.Scheme == "https"
	}
	x.prepare(spec)
	if x.body != nil && !x.body.attach(ctx) {
		x.failure = cmp.Or(x.body.failure(ctx), timedOut)
		return
	}
	switch {
	case len(x.rule.mirrors) == 0 || x.upgrade != "":
	case x.out.Stream == nil:
		x.mirror()
	default:
		defer x.mirror()
	}

	x.backend.retryBudget.earn()
	for x.try(ctx) {
		x.failure, x.cause = noFailure, nil
	}
}

// prepare makes the outgoing request, except for its body.
func (x *exchange) prepare(spec *table.Backend) {
	r := x.r
	for _, filters := range x.filters {
		for _, f := range filters.Request {
			f.EditRequest(&x.filtered)
		}
	}
	if x.upgrade != "" {
		r.Header.Set("Connection", "Upgrade")
		r.Header.Set("Upgrade", x.upgrade)
	}
	x.out.Request = message.Request{
		Method: r.Method, Host: x.filtered.Host, Target: x.filtered.Path + x.filtered.Query(), Header: r.Header, Informer: x,
	}
	x.out.HTTP2 = x.upgrade == "" && (x.rule.route.GRPC || spec.Protocol == table.HTTP2)
	x.out.Preface = x.conn.preface(spec.ProxyProtocol)
}

// try sends the request once, and reports whether to send it again.
func (x *exchange) try(whole context.Context) (again bool) {
	ctx, cancel := withTimeout(whole, x.rule.Timeouts.BackendRequest)
	defer cancel()

	var (
		response *message.Response
		err      error
	)
	x.endpoint, err = x.backend.attempt(ctx, x.pin, x.endpoint, func(e *endpoint) (err error) {
		response, err = e.pool.Load().RoundTrip(ctx, &x.out)
		return err
	})
	if err != nil {
		x.failRequest(ctx, err)
		if x.failure == badResponse && errors.Is(err, message.ErrIgnored) {
			return x.resendIgnored()
		}
		if x.isEndpointsFault() {
			x.endpoint.failed(x.failure.String())
		}
		return x.retriesFailure() && x.retry(whole)
	}

	if response.Tunnel != nil {
		x.endpoint.succeeded()
		x.switchProtocols(response)
		return false
	}
	defer response.Body.Close()
	x.judge(response.Status, response.Header)
	if x.retriesStatus(response.Status) && x.retry(whole) {
		return true
	}
	x.respond(ctx, response)
	return false
}

// failRequest blames the client if it was its body that broke.
func (x *exchange) failRequest(ctx context.Context, err error) {
	if x.body != nil {
		x.failure = x.body.failure(ctx)
	}
	if x.failure == noFailure {
		x.fail(ctx, err)
	}
}

// isEndpointsFault leaves out the failures that a client can bring about: by a slow upload, or by little patience.
func (x *exchange) isEndpointsFault() bool {
	switch {
	case x.endpoint == nil:
		return false
	case x.failure != timedOut && x.failure != clientGone:
		return x.failure == badResponse
	}
	waited, own := time.Since(x.began), x.grpcTimeout()
	clientGaveUp := x.failure == clientGone || own > 0 && waited >= own
	return (!clientGaveUp || waited >= fairWait) && (x.body == nil || x.body.hasEnded())
}

// judge tells the endpoint how it has done, once a response's header or trailer shows it.
func (x *exchange) judge(status int, fields http.Header) {
	switch code := fields["Grpc-Status"]; {
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported:
		x.endpoint.failed(http.StatusText(status))
	case x.grpc && code == nil:
	case x.grpc && isGRPCServerError(code[0]):
		x.endpoint.failed("gRPC status " + code[0])
	default:
		x.endpoint.succeeded()
	}
}

// withTimeout sets no deadline for a timeout of zero.
func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, timeout)
}

// shortest returns the least of the timeouts that are set, or zero.
func shortest(timeouts ...time.Duration) time.Duration {
	var least time.Duration
	for _, timeout := range timeouts {
		if timeout > 0 && (least == 0 || timeout < least) {
			least = timeout
		}
	}
	return least
}
