package upstream

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h2"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

// Dialer opens connections, as a net.Dialer does.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// WithPreface returns a Dialer that begins each connection with some bytes, which may be none.
func (dial Dialer) WithPreface(preface string) Dialer {
	if preface == "" {
		return dial
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(conn, preface); err != nil {
			conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

// Config says how to reach an endpoint.
type Config struct {
	Address string
	Dial    Dialer
	// TLS is nil for requests in the clear.
	TLS *tls.Config
	// ConnectTimeout includes the TLS handshake, and the wait for HTTP/2's settings.
	ConnectTimeout time.Duration
	// Go runs a function in another goroutine.
	Go func(func())
	// Unreachable is told of each failure to connect.
	Unreachable func(error)
	// Silent is called again and again while a request waits for an endpoint that gives no sign of life. It reports
	// whether the endpoint has been given up, and so whether such requests should soon fail.
	Silent func() bool
}

// conn is an HTTP connection, in one of the two versions.
type conn struct {
	net.Conn
	preface string
	http1   *h1.ClientConn
	http2   *h2.ClientConn
	release func() bool // from the pool's ctx

	// The pool's lock guards the rest. The times advance with each check.
	idle               bool
	idleFor, silentFor time.Duration
}

func (c *conn) close() {
	c.release()
	tcp.Abort(c.Conn)
}

func unreachable(err error) error { return fmt.Errorf("%w: %w", ErrUnreachable, err) }

func (p *Pool) reportUnreachable(cause error) error {
	if p.ctx.Err() == nil {
		p.config.Unreachable(cause)
	}
	return unreachable(cause)
}

// Connect opens a plain connection, which is the caller's to close. Its errors are ErrUnreachable.
func (p *Pool) Connect(ctx context.Context, preface string) (net.Conn, error) {
	if p.ctx.Err() != nil {
		return nil, unreachable(context.Cause(p.ctx))
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	conn, err := p.config.Dial.WithPreface(preface)(ctx, "tcp", p.config.Address)
	if err != nil {
		return nil, p.reportUnreachable(err)
	}
	return tcp.Direct(conn), nil
}

// dial is an HTTP connection that is being opened. That goes on if the request ends first. Otherwise, with impatient
// clients, no attempt would last long enough to show that the endpoint is gone.
type dial struct {
	done chan struct{}
	conn *conn
	err  error
}

func (p *Pool) startDial(preface string, http2 bool) *dial {
	d := &dial{done: make(chan struct{})}
	p.config.Go(func() {
		defer close(d.done)
		d.conn, d.err = p.connect(preface, http2)
	})
	return d
}

func (d *dial) isDone() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

func (d *dial) wait(ctx context.Context) (*conn, error) {
	select {
	case <-ctx.Done():
		return nil, unreachable(ctx.Err())
	case <-d.done:
		return d.conn, d.err
	}
}

func (p *Pool) connect(preface string, http2 bool) (*conn, error) {
	ctx, cancel := context.WithTimeout(p.ctx, p.config.ConnectTimeout)
	defer cancel()
	raw, err := p.Connect(ctx, preface)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: raw, preface: preface, release: context.AfterFunc(p.ctx, func() { raw.Close() })}
	if err := p.handshake(ctx, c, http2); err != nil {
		c.close()
		return nil, p.reportUnreachable(err)
	}
	p.add(c)
	return c, nil
}

func (p *Pool) handshake(ctx context.Context, c *conn, http2 bool) (err error) {
	scheme := "http"
	if p.config.TLS != nil {
		config := p.config.TLS.Clone()
		if config.NextProtos = []string{"http/1.1"}; http2 {
			config.NextProtos = []string{"h2"}
		}
		secured := tls.Client(c.Conn, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return err
		}
		c.Conn, scheme = secured, "https"
	}
	if http2 {
		c.http2, err = h2.NewClientConn(ctx, c.Conn, scheme, p.config.Go)
	} else {
		c.http1 = h1.NewClientConn(c.Conn, p.config.Go, func(outcome h1.Outcome) { p.finish(c, outcome) })
	}
	return err
}
