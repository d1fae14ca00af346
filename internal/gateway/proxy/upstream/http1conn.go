package upstream

import (
	"bufio"
	"context"
	"io"
	"net"
	"time"
)

// http1Conn carries one request at a time. It has no goroutine: the request's own does the reading and writing.
type http1Conn struct {
	conn net.Conn
	// abort closes the connection beneath any TLS, so it never waits for the peer.
	abort   func()
	isQuiet func() bool
	release func() bool // from the pool's ctx

	// budget is what the reader may still take, which bounds a response's headers.
	budget    io.LimitedReader
	reader    *bufio.Reader
	writer    *bufio.Writer
	idleSince time.Time
}

func (c *http1Conn) close() {
	c.release()
	c.abort()
}

// take returns the most recently used connection that is still good, or else a new one.
func (p *Pool) take(ctx context.Context) (*http1Conn, error) {
	for c := p.popIdle(); c != nil; c = p.popIdle() {
		if p.ctx.Err() == nil && time.Since(c.idleSince) < idleTimeout && c.isQuiet() {
			return c, nil
		}
		c.close()
	}

	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	raw, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := p.secure(ctx, raw, "http/1.1")
	if err != nil {
		return nil, err
	}
	c := &http1Conn{
		conn:    conn,
		abort:   func() { raw.Close() },
		isQuiet: quietCheck(raw),
		budget:  io.LimitedReader{R: conn},
		writer:  bufio.NewWriter(conn),
	}
	c.reader = bufio.NewReader(&c.budget)
	c.release = context.AfterFunc(p.ctx, c.abort)
	return c, nil
}

func (p *Pool) popIdle() *http1Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return c
}

func (p *Pool) put(c *http1Conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	keep := !p.retired && len(p.idle) < maxIdle
	if keep {
		p.idle = append(p.idle, c)
	}
	p.mu.Unlock()
	if !keep {
		c.close()
	}
}
