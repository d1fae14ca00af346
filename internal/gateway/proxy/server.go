package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/go-logr/logr"
)

// connKey finds the *clientConn in a request's context.
type connKey struct{}

func (s *socket) newServer() *http.Server {
	p := s.proxy
	server := &http.Server{
		Handler:           s,
		Protocols:         new(http.Protocols),
		MaxHeaderBytes:    p.limits.MaxHeaderBytes,
		ReadHeaderTimeout: p.limits.HeaderTimeout,
		IdleTimeout:       p.limits.IdleTimeout,
		ErrorLog:          log.New(serverLog{p.log}, "", 0),
		BaseContext:       func(net.Listener) context.Context { return p.ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secured, ok := conn.(*tls.Conn); ok {
				conn = secured.NetConn()
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	return server
}

// serverLog takes net/http's complaints. Any client can cause them and put words in them, so they are values rather
// than messages, and hidden by default.
type serverLog struct{ logr.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if strings.HasPrefix(text, "http: panic serving") || strings.HasPrefix(text, "http2: panic serving") {
		l.Error(errors.New(text), "A request caused a panic")
	} else {
		l.V(2).Info("A client's connection failed", "cause", text)
	}
	return len(line), nil
}

// handoff is the listener through which an http.Server gets those of a socket's connections that are for it.
type handoff struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newHandoff(address net.Addr) *handoff {
	return &handoff{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (h *handoff) give(conn net.Conn) {
	select {
	case h.conns <- conn:
	case <-h.closed:
		conn.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handoff) Addr() net.Addr { return h.address }
