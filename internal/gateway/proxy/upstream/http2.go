package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	// maxRefusals is how often an endpoint may ignore a request before it is left to another.
	maxRefusals = 3
	// maxStatus is the highest that HTTP/1.1 can carry. net/http takes any number from an HTTP/2 server.
	maxStatus = 999
)

// http2Conn is shared by many requests. The pool's lock guards its count.
type http2Conn struct {
	*http.ClientConn
	close     func()
	requests  int
	idleSince time.Time
}

func (p *Pool) roundTrip2(ctx context.Context, request *Request) (*http.Response, error) {
	for refusals := 1; ; refusals++ {
		conn, err := p.reserve(ctx)
		if err != nil {
			return nil, err
		}
		response, err := conn.RoundTrip(p.toHTTPRequest(ctx, request))
		if err == nil && (response.StatusCode < http.StatusOK || response.StatusCode > maxStatus) {
			response.Body.Close()
			err = fmt.Errorf("invalid status %d", response.StatusCode)
		}
		if err == nil {
			response.Body = &http2Body{ReadCloser: response.Body, done: sync.OnceFunc(func() { p.finish(conn) })}
			return response, nil
		}
		p.finish(conn)
		if request.Stream != nil || !wasIgnored(err) {
			return nil, err
		}
		if refusals == maxRefusals {
			return nil, notSent(err)
		}
	}
}

// streamError has the shape that net/http's unexported error for a reset stream converts itself to.
type streamError struct {
	StreamID uint32
	Code     uint32
	Cause    error
}

func (streamError) Error() string { return "stream error" }

// wasIgnored reports whether an error guarantees that the request was not processed (RFC 9113, section 8.7). net/http
// tells two of the cases by their text alone. If that changes, the request fails rather than being repeated.
func wasIgnored(err error) bool {
	const refusedStream = 7
	var reset streamError
	if errors.As(err, &reset) {
		return reset.Code == refusedStream
	}
	switch err.Error() {
	case "http2: Transport received Server's graceful shutdown GOAWAY", "http2: client conn not usable":
		return true
	}
	return false
}

func (p *Pool) toHTTPRequest(ctx context.Context, r *Request) *http.Request {
	path, query, hasQuery := strings.Cut(r.Target, "?")
	out := &http.Request{
		Method: r.Method,
		// An opaque path is sent as it is.
		URL:    &url.URL{Scheme: "http", Host: cmp.Or(r.Host, p.config.Address), Opaque: path, RawQuery: query, ForceQuery: hasQuery},
		Header: r.Header,
	}
	if p.config.TLS != nil {
		out.URL.Scheme = "https"
	}
	if _, ok := r.Header["User-Agent"]; !ok {
		// Present but empty keeps net/http from adding its own.
		out.Header = http.Header{"User-Agent": nil}
		maps.Copy(out.Header, r.Header)
	}
	switch {
	case r.Stream != nil:
		out.Body, out.ContentLength, out.Trailer = r.Stream, r.StreamLength, r.Trailer
	case len(r.Body) > 0:
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(r.Body)), int64(len(r.Body))
	}
	return out.WithContext(ctx)
}

// reserve returns a connection with room for one more request, which the caller must finish.
func (p *Pool) reserve(ctx context.Context) (*http2Conn, error) {
	if conn := p.reserveShared(); conn != nil {
		return conn, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.config.ConnectTimeout)
	defer cancel()
	select {
	case p.dialing <- struct{}{}:
		defer func() { <-p.dialing }()
	case <-ctx.Done():
		return nil, notSent(ctx.Err())
	}
	if conn := p.reserveShared(); conn != nil {
		return conn, nil
	}

	conn, err := p.connect2(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.Reserve(); err != nil {
		conn.close()
		return nil, notSent(err)
	}
	conn.requests = 1
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shared = append(p.shared, conn)
	return conn, nil
}

func (p *Pool) reserveShared() *http2Conn {
	if p.ctx.Err() != nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.shared {
		if conn.Reserve() == nil {
			conn.requests++
			return conn
		}
	}
	return nil
}

func (p *Pool) finish(conn *http2Conn) {
	p.mu.Lock()
	conn.requests--
	conn.idleSince = time.Now()
	retired := p.retired
	p.mu.Unlock()
	if retired {
		p.Sweep()
	}
}

func (p *Pool) connect2(ctx context.Context) (*http2Conn, error) {
	raw, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := p.secure(ctx, raw, "h2")
	if err != nil {
		return nil, err
	}
	// Any TLS is in place already, so to the transport every connection is in the clear. It sends no pings, because
	// gRPC servers hang up on clients that do; TCP keep-alives find dead peers.
	transport := &http.Transport{
		DialContext:            func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		// This much can pile up for each client that reads slowly.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10},
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client, err := transport.NewClientConn(ctx, "http", p.config.Address)
	if err != nil {
		raw.Close()
		return nil, notSent(err)
	}
	abort := func() {
		raw.Close()
		client.Close()
	}
	release := context.AfterFunc(p.ctx, abort)
	return &http2Conn{ClientConn: client, close: func() { release(); abort() }}, nil
}

type http2Body struct {
	io.ReadCloser
	done func()
}

func (b *http2Body) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}
