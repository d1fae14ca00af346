// Package upstream keeps the connections to one endpoint, and sends requests over them.
//
// It never sends a request twice: whether that is safe is for the caller to say.
package upstream

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

const maxIdle = 1024

// ErrUnreachable marks the failure to connect. The request has not been sent, and its body is intact.
var ErrUnreachable = errors.New("cannot connect")

// Request is a request, and what kind of connection it needs.
type Request struct {
	message.Request
	HTTP2 bool
	// Preface begins the connection, which only requests with the same one can share.
	Preface string
	// Fresh asks for an HTTP/1.1 connection that has not been used before.
	Fresh bool
}

// Pool holds the connections to one endpoint. It is safe for concurrent use.
type Pool struct {
	config Config
	ctx    context.Context

	mu     sync.Mutex
	open   map[*conn]struct{}
	idle   []*conn // for HTTP/1.1, from the longest idle
	shared []*conn // for HTTP/2
	// dialing has the HTTP/2 connections that are being opened, by preface, so that a burst of requests shares one.
	dialing  map[string]*dial
	checking bool // a timer runs
	retired  bool
}

// NewPool returns an empty pool. When ctx ends, its HTTP connections are closed, busy or not.
func NewPool(ctx context.Context, config Config) *Pool {
	return &Pool{config: config, ctx: ctx}
}

// RoundTrip sends a request, and returns the final response.
func (p *Pool) RoundTrip(ctx context.Context, request *Request) (*message.Response, error) {
	switch {
	case !message.ValidLine(request.Method, request.Target, request.Host):
		return nil, errors.New("invalid method, target or host")
	case p.ctx.Err() != nil:
		return nil, unreachable(context.Cause(p.ctx))
	case request.HTTP2:
		return p.roundTrip2(ctx, request)
	}

	// A request that has ended would spoil one idle connection after another.
	for !request.Fresh && ctx.Err() == nil {
		c := p.takeIdle(request.Preface)
		if c == nil {
			break
		}
		if response, err := c.http1.RoundTrip(ctx, &request.Request); !errors.Is(err, h1.ErrSpoiled) {
			return response, err
		}
	}
	d := p.startDial(request.Preface, false)
	c, err := d.wait(ctx)
	if err != nil {
		p.config.Go(func() {
			if <-d.done; d.err == nil {
				p.finish(d.conn, h1.Spent)
			}
		})
		return nil, err
	}
	return c.http1.RoundTrip(ctx, &request.Request)
}

// takeIdle returns the connection that was used last, so that the others can expire.
func (p *Pool) takeIdle(preface string) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.preface == preface {
			p.idle, c.idle = slices.Delete(p.idle, i, i+1), false
			return c
		}
	}
	return nil
}

// finish takes back an HTTP/1.1 connection.
func (p *Pool) finish(c *conn, outcome h1.Outcome) {
	p.mu.Lock()
	keep := outcome == h1.Reusable && !p.retired && len(p.idle) < maxIdle
	if keep {
		p.idle, c.idle, c.idleFor = append(p.idle, c), true, 0
	} else {
		delete(p.open, c)
	}
	p.mu.Unlock()
	switch {
	case outcome == h1.Upgraded:
		c.release()
	case !keep:
		c.close()
	}
}

// Retire closes the idle connections, and from now on every other when it is idle.
func (p *Pool) Retire() {
	p.mu.Lock()
	p.retired = true
	expired := p.expire(0)
	p.mu.Unlock()
	closeAll(expired)
}

// add makes a new connection known.
func (p *Pool) add(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		p.open = map[*conn]struct{}{}
	}
	p.open[c] = struct{}{}
	if c.http2 != nil {
		p.shared = append(p.shared, c)
	}
	if !p.checking {
		p.checking = true
		time.AfterFunc(checkInterval, p.check)
	}
}
