package proxy

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/relay"
)

// serveStream relays a connection by the stream routes of its listener.
func (p *Proxy) serveStream(l *listener, serverName string, conn *clientConn, client relay.End) {
	limitStall(conn.tcp, p.limits.StallTimeout)
	rec := &requestRecord{proxy: p, began: time.Now(), client: conn.peer, listener: l.name, meter: &p.metrics.unrouted}
	defer func() { rec.reportStream(string(l.protocol), serverName) }()

	targets := l.streams.Best(serverName)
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
	pin := addressAffinity(rec.backend.policy().Affinity.Type, conn.peer)
	rec.endpoint, err = rec.backend.attempt(p.ctx, pin, func(e *endpoint) (err error) {
		server, err = e.pool.Load().Connect(p.ctx)
		return err
	})
	if err != nil {
		rec.fail(p.ctx, err)
		return
	}
	rec.join(client, relay.End{Conn: server})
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
	case err != nil:
		rec.fail(ctx, err)
	}
}
