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
	v := &visit{proxy: p, began: time.Now(), client: conn.peer, listener: l.name, meter: &p.metrics.unrouted}
	defer func() { v.reportStream(string(l.protocol), serverName) }()

	targets := l.streams.Best(serverName)
	if targets == nil {
		v.failure = noRoute
		return
	}
	if v.head(targets, targets.next()); v.backend == nil {
		v.failure = invalidBackend
		return
	}

	var (
		server net.Conn
		err    error
	)
	tie := addressAffinity(v.backend.policy().Affinity.Type, conn.peer)
	v.endpoint, err = v.backend.attempt(p.life, tie, func(e *endpoint) (err error) {
		server, err = e.pool.Load().Connect(p.life)
		return err
	})
	if err != nil {
		v.fail(p.life, err)
		return
	}
	v.join(client, relay.End{Conn: server})
}

// join relays between a client and the visit's endpoint, until they part or something cuts them off.
func (v *visit) join(client, server relay.End) {
	ctx, cancel := context.WithCancelCause(v.proxy.life)
	defer cancel(nil)
	defer context.AfterFunc(v.endpoint.life, func() { cancel(errDrained) })()

	client.Count, server.Count = v.countReceived, v.countSent
	switch err := relay.Join(ctx, client, server, v.backend.policy().Timeout, v.proxy.limits.StallTimeout); {
	case errors.Is(err, relay.ErrIdle):
		v.failure = timedOut
	case errors.Is(err, relay.ErrOutstayed):
		v.failure = slowClient
	case err != nil:
		v.fail(ctx, err)
	}
}
