package h1

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

// parkAfter is how long a busy connection waits for its next request before it is parked.
const parkAfter = 50 * time.Millisecond

// The states of a serverConn.
const (
	active int32 = iota
	idle
	closedWhileIdle
)

// serverConn is a client's connection. While requests follow each other closely, one goroutine serves them all.
// Otherwise it is parked: it gives up its buffers and that goroutine's deep stack, and a new goroutine waits for one byte.
type serverConn struct {
	ctx     context.Context
	config  *message.ServerConfig
	handler message.Handler
	input   input
	reply   reply

	state       atomic.Int32
	stopClosing func() bool
	busy        bool // the last request came within parkAfter
}

// Serve takes over a client's connection, and closes it in the end. It may return before that. The caller has set the
// read deadline for the first request's headers, and closes the connection if ctx ends.
func Serve(ctx context.Context, conn net.Conn, config *message.ServerConfig, handler message.Handler) {
	c := &serverConn{config: config, handler: handler, input: input{conn: conn, config: config, timed: true}}
	c.ctx, c.input.gone = newConnContext(ctx)
	c.reply.conn = c
	c.stopClosing = context.AfterFunc(config.Closing, func() {
		if c.state.CompareAndSwap(idle, closedWhileIdle) || !c.input.begun.Load() {
			c.input.interrupt()
		}
	})
	c.serve()
}

func (c *serverConn) serve() {
	next := c.close // also after a panic
	defer func() { next() }()
	c.input.open()
	if c.serveWhileBusy() {
		next = func() { go c.park() }
	}
	c.input.close()
}

// serveWhileBusy reports whether the connection is then idle, rather than over.
func (c *serverConn) serveWhileBusy() bool {
	for c.serveRequest() {
		if c.input.buffered() {
			continue
		}
		if c.state.Store(idle); c.config.Closing.Err() != nil {
			return false
		}
		if !c.busy || !c.input.await(parkAfter) {
			return true
		}
		if !c.state.CompareAndSwap(idle, active) {
			return false
		}
	}
	return false
}

func (c *serverConn) park() {
	began := time.Now()
	if c.input.readAhead(began.Add(c.config.IdleTimeout)) != nil || !c.state.CompareAndSwap(idle, active) {
		c.close()
		return
	}
	c.busy = time.Since(began) < parkAfter
	c.config.Go(c.serve)
}

func (c *serverConn) close() {
	c.stopClosing()
	c.input.gone()
	c.input.conn.Close()
}

// serveRequest reports whether another may follow.
func (c *serverConn) serveRequest() bool {
	r, err := c.input.readRequest()
	if err != nil {
		c.refuse(err)
		return false
	}
	w := &c.reply
	w.reset(r)
	c.handler.Serve(c.ctx, w, r)
	c.input.endRequest()
	w.request = nil

	conn := c.input.conn
	switch {
	case !w.ended && w.untilClose:
		tcp.Reset(conn)
	case !w.ended:
		tcp.Abort(conn)
	case !w.closeAfter:
		return true
	case !r.Close || !c.input.bodyEnded.Load():
		c.linger() // More may be on its way.
	}
	return false
}

// refuse answers what is no request, unless the client has left or kept silent.
func (c *serverConn) refuse(err error) {
	refusal, ok := errors.AsType[*refusal](err)
	if !ok {
		if errors.Is(err, os.ErrDeadlineExceeded) && c.input.begun.Load() {
			c.handler.Malformed(http.StatusRequestTimeout, err)
		}
		return
	}
	c.handler.Malformed(refusal.status, refusal.cause)
	text := http.StatusText(refusal.status) + "\n"
	c.reply.reset(&http.Request{ProtoMajor: 1, ProtoMinor: 1, Close: true})
	c.reply.Begin(&message.Head{Status: refusal.status, Header: http.Header{"Content-Type": {"text/plain; charset=utf-8"}}, Length: int64(len(text))})
	if c.reply.End([]byte(text), nil) == nil {
		c.linger()
	}
}

func (c *serverConn) linger() {
	if tcp.CloseWrite(c.input.conn) == nil {
		tcp.Discard(c.input.conn, message.Linger)
	}
}
