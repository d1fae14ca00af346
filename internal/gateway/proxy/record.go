package proxy

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/accesslog"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
)

// requestRecord describes one request or one relayed connection. It is reported once, at its end.
type requestRecord struct {
	proxy    *Proxy
	began    time.Time
	client   netip.AddrPort
	listener string

	route    string
	meter    *meter
	backend  *backend  // nil until one is chosen
	endpoint *endpoint // likewise

	received, sent atomic.Int64
	retries        int
	failure        failure
	// cause is the error behind the failure, if it tells more. It is for the access log, and never for the client.
	cause error
}

func (rec *requestRecord) setTarget(from *targets, to *target) {
	rec.route, rec.meter, rec.backend = from.route, to.meter, to.backend
}

func (rec *requestRecord) countReceived(n int64) {
	rec.received.Add(n)
	rec.meter.counts().received.Add(uint64(n))
}

func (rec *requestRecord) countSent(n int64) {
	rec.sent.Add(n)
	rec.meter.counts().sent.Add(uint64(n))
}

// fail finds the reason for an error on the endpoint's side. The error itself is checked last: whatever cancels a
// request also closes its connection, and the error then says only that.
func (rec *requestRecord) fail(ctx context.Context, err error) {
	switch {
	case rec.proxy.ctx.Err() != nil:
		rec.failure = shuttingDown
	case errors.Is(err, errNoEndpoint):
		rec.failure = noEndpoint
	case errors.Is(err, message.ErrHeadersTooLarge):
		rec.failure, rec.cause = headersTooLarge, err
	case isOverdue(ctx):
		rec.failure = timedOut
	case errors.Is(err, upstream.ErrUnreachable) && ctx.Err() == nil:
		rec.failure, rec.cause = unreachable, err
	case rec.endpoint.ctx.Err() != nil:
		rec.failure = drained
	case ctx.Err() != nil:
		rec.failure = clientGone
	default:
		rec.failure, rec.cause = badResponse, err
		rec.endpoint.logger().V(1).Info("Endpoint failed a request", "route", rec.route, "cause", err.Error())
	}
}

// isOverdue reads the clock, since an endpoint that has the same deadline may act before the context's timer does.
func isOverdue(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return limited && !time.Now().Before(deadline)
}

func (rec *requestRecord) reportRequest(r *http.Request, path string, status int) {
	took := time.Since(rec.began)
	rec.meter.counts().addRequest(status, took, rec.failure)
	if entry := rec.sample(took); entry != nil {
		// The query is left out, because it often holds credentials.
		entry.Protocol, entry.Method, entry.Host, entry.Path = r.Proto, r.Method, r.Host, path
		entry.UserAgent, entry.Status = r.UserAgent(), status
		rec.proxy.accessLog.Add(entry)
	}
}

func (rec *requestRecord) reportStream(protocol, serverName string) {
	rec.meter.counts().addStream(rec.failure)
	if entry := rec.sample(time.Since(rec.began)); entry != nil {
		entry.Protocol, entry.Host = protocol, serverName
		rec.proxy.accessLog.Add(entry)
	}
}

func (rec *requestRecord) isSampled() bool {
	return rec.proxy.accessLog != nil && rec.backend != nil && rand.Int32N(1_000_000) < rec.backend.policy().LogsPerMillion
}

// sample returns the start of an entry for the access log, or nil if none is wanted.
func (rec *requestRecord) sample(took time.Duration) *accesslog.Entry {
	if !rec.proxy.logAll && !rec.isSampled() {
		return nil
	}
	entry := &accesslog.Entry{
		Time:     rec.began.UTC(),
		Client:   rec.client.Addr().String(),
		Listener: rec.listener,
		Route:    rec.route,
		Retries:  rec.retries,
		Received: rec.received.Load(),
		Sent:     rec.sent.Load(),
		Seconds:  took.Seconds(),
		Failure:  rec.failure.String(),
	}
	if rec.cause != nil {
		entry.Cause = rec.cause.Error()
	}
	if rec.backend != nil {
		entry.Backend = rec.backend.id.Name
	}
	if rec.endpoint != nil {
		entry.Endpoint = rec.endpoint.address.String()
	}
	return entry
}
