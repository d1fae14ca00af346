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
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
)

// visit is the record of one request or one relayed connection. It is reported once, at its end.
type visit struct {
	proxy    *Proxy
	began    time.Time
	client   netip.AddrPort
	listener string

	route    string
	meter    *meter
	backend  *backend  // nil until one is chosen
	endpoint *endpoint // likewise

	received, sent atomic.Int64
	failure        failure
}

func (v *visit) head(from *targets, to *target) {
	v.route, v.meter, v.backend = from.route, to.meter, to.backend
}

func (v *visit) countReceived(n int64) {
	v.received.Add(n)
	v.meter.counts().received.Add(uint64(n))
}

func (v *visit) countSent(n int64) {
	v.sent.Add(n)
	v.meter.counts().sent.Add(uint64(n))
}

// fail finds the reason for an error on the endpoint's side. Whatever cuts a request closes its connection, so the
// error itself says least.
func (v *visit) fail(ctx context.Context, err error) {
	switch {
	case v.proxy.life.Err() != nil:
		v.failure = shuttingDown
	case errors.Is(err, errNoEndpoint):
		v.failure = noEndpoint
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		v.failure = timedOut
	case errors.Is(err, upstream.ErrNotSent) && ctx.Err() == nil:
		v.failure = unreachable
	case v.endpoint.life.Err() != nil:
		v.failure = drained
	case ctx.Err() != nil:
		v.failure = clientGone
	default:
		v.failure = badResponse
		v.endpoint.logger().V(1).Info("Endpoint failed a request", "route", v.route, "cause", err.Error())
	}
}

func (v *visit) reportRequest(r *http.Request, path string, status int) {
	took := time.Since(v.began)
	v.meter.counts().addRequest(status, took, v.failure)
	if entry := v.sample(took); entry != nil {
		// The query is left out, because it often holds credentials.
		entry.Protocol, entry.Method, entry.Host, entry.Path = r.Proto, r.Method, r.Host, path
		entry.UserAgent, entry.Status = r.UserAgent(), status
		v.proxy.accessLog.Add(entry)
	}
}

func (v *visit) reportStream(protocol, serverName string) {
	v.meter.counts().addStream(v.failure)
	if entry := v.sample(time.Since(v.began)); entry != nil {
		entry.Protocol, entry.Host = protocol, serverName
		v.proxy.accessLog.Add(entry)
	}
}

// sample returns the start of an entry for the access log, or nil if the backend's policy wants none.
func (v *visit) sample(took time.Duration) *accesslog.Entry {
	if v.proxy.accessLog == nil || v.backend == nil || rand.Int32N(1_000_000) >= v.backend.policy().LogsPerMillion {
		return nil
	}
	entry := &accesslog.Entry{
		Time:     v.began.UTC(),
		Client:   v.client.Addr().String(),
		Listener: v.listener,
		Route:    v.route,
		Backend:  v.backend.id.name,
		Received: v.received.Load(),
		Sent:     v.sent.Load(),
		Seconds:  took.Seconds(),
		Failure:  v.failure.String(),
	}
	if v.endpoint != nil {
		entry.Endpoint = v.endpoint.address.String()
	}
	return entry
}
