// Package upstream sends requests to one endpoint, over connections that it keeps.
//
// It stands in for http.Transport, which sends a request again when a reused connection breaks before the answer, or
// when an HTTP/2 stream is reset with a protocol error. In both cases the endpoint may have acted on the first. Here a
// request is sent again only if the endpoint has said that it ignored it.
package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// idleTimeout is shorter than the 5 s after which common servers hang up. A request sent just as the server
	// closes cannot be told from one that crashed it, and so would fail.
	idleTimeout = 4 * time.Second
	// sharedIdleTimeout is longer because an HTTP/2 server says which requests it has ignored when it hangs up.
	sharedIdleTimeout = 90 * time.Second
	maxIdle           = 1024
	maxHeaderBytes    = 1 << 20
)

// ErrNotSent marks the failure of a request that the endpoint has certainly not acted on, and whose body is intact.
var ErrNotSent = errors.New("request not sent")

// Config says how to reach an endpoint.
type Config struct {
	Address string
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// TLS is nil for requests in the clear.
	TLS *tls.Config
	// ConnectTimeout includes the TLS handshake.
	ConnectTimeout time.Duration
}

// Request is a request in the form in which it is sent.
type Request struct {
	HTTP2  bool
	Method string
	Host   string
	// Target is the escaped path, with the query if there is one.
	Target string
	// Header's framing fields are ignored.
	Header http.Header

	// Body is the whole body, unless Stream is set.
	Body []byte
	// Stream is a body of StreamLength bytes, or of unknown length if that is negative. Closing it must interrupt a
	// Read. It is not closed if the request is not sent.
	Stream       io.ReadCloser
	StreamLength int64
	// Trailer has its names from the start, and its values once Stream has ended.
	Trailer http.Header
}

// Pool holds the connections to one endpoint. It is safe for concurrent use.
type Pool struct {
	config Config
	ctx    context.Context
	// dialing is held while an HTTP/2 connection is opened, so that a burst of requests shares it.
	dialing chan struct{}

	mu      sync.Mutex
	idle    []*http1Conn // from the longest idle
	shared  []*http2Conn
	retired bool
}

// NewPool returns an empty pool. When ctx ends, its HTTP connections are closed, busy or not.
func NewPool(ctx context.Context, config Config) *Pool {
	return &Pool{config: config, ctx: ctx, dialing: make(chan struct{}, 1)}
}

// RoundTrip sends a request, and returns the final response. The caller must close its body. The body of a 101 is a
// *Tunnel, on which ctx has no effect.
func (p *Pool) RoundTrip(ctx context.Context, request *Request) (*http.Response, error) {
	if request.HTTP2 {
		return p.roundTrip2(ctx, request)
	}
	return p.roundTrip1(ctx, request)
}

// Connect opens a plain connection, which is the caller's to close. Its errors are ErrNotSent.
func (p *Pool) Connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	return p.dial(ctx)
}

func (p *Pool) dial(ctx context.Context) (net.Conn, error) {
	if p.ctx.Err() != nil {
		return nil, notSent(context.Cause(p.ctx))
	}
	conn, err := p.config.Dial(ctx, "tcp", p.config.Address)
	if err != nil {
		return nil, notSent(err)
	}
	return conn, nil
}

// secure returns conn itself if the pool has no TLS. It closes conn if it fails.
func (p *Pool) secure(ctx context.Context, conn net.Conn, protocol string) (net.Conn, error) {
	if p.config.TLS == nil {
		return conn, nil
	}
	config := p.config.TLS.Clone()
	config.NextProtos = []string{protocol}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, notSent(err)
	}
	return secured, nil
}

func notSent(err error) error {
	return fmt.Errorf("%w: %w", ErrNotSent, err)
}

// Retire closes the idle connections, and from now on every other as soon as it is idle.
func (p *Pool) Retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.Sweep()
}

// Sweep closes the connections that have been idle for too long.
func (p *Pool) Sweep() {
	var stale []func()
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(c *http1Conn) bool {
		if !p.retired && time.Since(c.idleSince) < idleTimeout {
			return false
		}
		stale = append(stale, c.close)
		return true
	})
	p.shared = slices.DeleteFunc(p.shared, func(c *http2Conn) bool {
		if c.requests > 0 || !p.retired && c.Err() == nil && time.Since(c.idleSince) < sharedIdleTimeout {
			return false
		}
		stale = append(stale, c.close)
		return true
	})
	p.mu.Unlock()
	for _, closeConn := range stale {
		closeConn()
	}
}
