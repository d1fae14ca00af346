package proxy

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/relay"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

// serveStream relays a connection by the stream routes of its listener, and closes it.
func (c *clientConn) serveStream(l *listener) {
	defer c.Close()
	p := c.socket.proxy
	rec := &requestRecord{proxy: p, began: time.Now(), client: c.peer, listener: l.name, meter: &p.metrics.unrouted}
	defer rec.reportStream(string(l.protocol), c.serverName)

	targets := l.streams.Best(c.serverName)
	if targets == nil {
		targets = c.origin.find(l.byProxyTarget)
	}
	if targets == nil {
		rec.failure = noRoute
		return
	}
	if rec.setTarget(targets, targets.next()); rec.backend == nil {
		rec.failure = invalidBackend
		return
	}

	var (
		server net.Conn
		err    error
	)
	spec := rec.backend.current.Load().spec
	pin := addressAffinity(spec.Policy.Affinity.Type, c.peer)
	rec.endpoint, err = rec.backend.attempt(p.ctx, pin, nil, func(e *endpoint) (err error) {
		server, err = e.pool.Load().Connect(p.ctx, c.preface(spec.ProxyProtocol))
		return err
	})
	if err != nil {
		rec.fail(p.ctx, err)
		return
	}
	rec.join(c.relayEnd(nil), relay.End{Conn: server})
}

// relayEnd makes the connection a stream, on which only a policy sets a timeout. early has been read from it already.
func (c *clientConn) relayEnd(early []byte) relay.End {
	c.limitWrites(0)
	_ = c.tcp.SetReadDeadline(time.Time{}) // Only a closed connection refuses.
	tcp.LimitStall(c.tcp, c.socket.proxy.limits.StallTimeout)
	if c.secured != nil {
		return relay.End{Conn: c.secured, Pending: early}
	}
	end := relay.End{Conn: c.Conn, Pending: append(early, c.pending...)}
	c.pending = nil
	return end
}

// join relays between a client and the chosen endpoint, until they close or the relay is cancelled.
func (rec *requestRecord) join(client, server relay.End) {
	ctx, cancel := context.WithCancelCause(rec.proxy.ctx)
	defer cancel(nil)
	defer context.AfterFunc(rec.endpoint.ctx, func() { cancel(errDrained) })()

	client.Count, server.Count = rec.countReceived, rec.countSent
	switch err := relay.Join(ctx, client, server, rec.backend.policy().Timeout, rec.proxy.limits.StallTimeout); {
	case errors.Is(err, relay.ErrIdle):
		rec.failure = timedOut
	case errors.Is(err, relay.ErrLingered):
		rec.failure = slowClient
	case err != nil || rec.proxy.ctx.Err() != nil:
		rec.fail(ctx, err)
	}
}
