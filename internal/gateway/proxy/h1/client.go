package h1

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

// ErrSpoiled means that nothing was sent, because the endpoint had closed the idle connection or written to it.
var ErrSpoiled = errors.New("the idle connection cannot be used")

// headRequest tells http.ReadResponse that no body follows.
var headRequest = &http.Request{Method: http.MethodHead}

// plainResponse stands for one that net/http has not parsed. It has no trailers, and does not close the connection.
var plainResponse = new(http.Response)

// Outcome is what a request leaves of a ClientConn.
type Outcome int

const (
	// Reusable can take another request.
	Reusable Outcome = iota
	// Spent must be closed.
	Spent
	// Upgraded belongs to whoever has the response.
	Upgraded
)

// ClientConn carries one request at a time. It has no goroutine: the request's own does the reading and writing.
type ClientConn struct {
	conn  net.Conn
	spawn func(func())
	done  func(Outcome)

	writer writer
	reader *bufio.Reader
	// budget is what the reader may still take, which bounds a response's headers.
	budget   io.LimitedReader
	reuse    *tcp.Reuse
	used     bool
	awaiting atomic.Bool // the head of a response
	call     *call

	// These are made once, since each would be an allocation for every request.
	abort func()
	send  func() bool
}

// NewClientConn returns a ClientConn that calls done when it has finished with a request, and streams bodies in
// goroutines that spawn starts.
func NewClientConn(conn net.Conn, spawn func(func()), done func(Outcome)) *ClientConn {
	c := &ClientConn{conn: conn, spawn: spawn, done: done, writer: writer{conn: conn}, budget: io.LimitedReader{R: conn}, reuse: tcp.NewReuse(conn)}
	c.reader = bufio.NewReader(&c.budget)
	c.abort = func() { tcp.Abort(conn) }
	c.send = func() bool { return c.call.send() }
	return c
}

// Silent reports whether a request is waiting for an endpoint that does not even acknowledge it.
func (c *ClientConn) Silent() bool { return c.awaiting.Load() && tcp.Retransmitting(c.conn) }

// isDrained reports whether all that has been taken from the socket has been read. TLS has a buffer of its own, which
// a read past its deadline still gets to.
func (c *ClientConn) isDrained() bool {
	if _, secured := c.conn.(*tls.Conn); !secured {
		return c.reader.Buffered() == 0
	}
	_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // Only a closed connection refuses, and then so does the next call.
	_, err := c.reader.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.conn.SetReadDeadline(time.Time{}) == nil
}

// call is one request's use of a connection. It is also the body of the response.
type call struct {
	message.Response
	conn    *ClientConn
	request *message.Request
	release func() bool // from the request's context; nil once the connection has been given back

	sendErr error
	sent    atomic.Bool // in full

	// body is either sized, or that of parsed.
	body   io.Reader
	sized  sizedBody
	parsed *http.Response
	ended  bool
	plain  *plainReader
}

var calls = sync.Pool{New: func() any { return &call{plain: new(plainReader)} }}

// RoundTrip sends a request, and returns the final response. ctx has no effect on a tunnel.
func (c *ClientConn) RoundTrip(ctx context.Context, request *message.Request) (*message.Response, error) {
	call := calls.Get().(*call)
	call.conn, call.request, call.release = c, request, afterFunc(ctx, &c.abort)
	c.call = call
	c.awaiting.Store(true)
	// A new connection is not checked, since TLS may still have session tickets to deliver.
	if !c.used {
		c.used = true
		call.send()
	} else if !c.reuse.Send(c.send) {
		call.Close()
		return nil, ErrSpoiled
	}

	// An endpoint may refuse a request, and hang up, before it has read it all. Its answer is still worth having.
	err := call.receive()
	c.awaiting.Store(false)
	if err == nil && call.Status == http.StatusSwitchingProtocols {
		err = call.upgrade()
	}
	if err != nil {
		defer call.Close()
		return nil, errors.Join(call.sendErr, fmt.Errorf("reading the response: %w", err))
	}
	return &call.Response, nil
}

// send reports whether it is worth waiting for an answer.
func (c *call) send() bool {
	w, r := &c.conn.writer, c.request
	w.text(r.Method, " ", r.Target, " HTTP/1.1\r\nHost: ", r.Host, "\r\n")
	w.fields(r.Header)
	switch {
	case r.Stream != nil:
		w.framing(r.StreamLength, r.Trailers)
	case len(r.Body) > 0, r.Method == http.MethodPost, r.Method == http.MethodPut, r.Method == http.MethodPatch:
		w.framing(int64(len(r.Body)), "")
	}
	w.text("\r\n")

	if c.sendErr = w.write(r.Body); c.sendErr != nil {
		return false
	}
	if stream, length := r.Stream, r.StreamLength; stream != nil {
		// The endpoint may answer while the body is still coming.
		c.conn.spawn(func() { c.sent.Store(c.conn.upload(stream, length)) })
	} else {
		c.sent.Store(true)
	}
	return true
}

// upload sends each part of a body as it arrives, and reports whether all went out.
func (c *ClientConn) upload(stream message.Stream, length int64) bool {
	var (
		parts  buffer.Reader
		source io.Reader = stream
		sent   int64
	)
	defer parts.Release()
	if length >= 0 {
		source = io.LimitReader(stream, length)
	}
	for {
		part, err := parts.Next(source)
		sent += int64(len(part))
		switch {
		case sent == length:
			return c.writer.end(part, nil) == nil
		case errors.Is(err, io.EOF) && length < 0:
			return c.writer.end(part, stream.Trailer()) == nil
		case err != nil:
			// Otherwise the endpoint would wait for the rest, and the caller for the endpoint.
			c.abort()
			return false
		case c.writer.write(part) != nil:
			return false
		}
	}
}

// receive counts informational responses against the limit on headers, so they cannot go on for ever.
func (c *call) receive() error {
	reader := c.conn.reader
	c.conn.budget.N = message.MaxResponseHeaderBytes
	defer func() { c.conn.budget.N = math.MaxInt64 }()
	if _, err := reader.Peek(1); err != nil {
		return err
	}
	var asked *http.Request
	if c.request.Method == http.MethodHead {
		asked = headRequest
	} else if head, ok := c.plain.readResponse(reader); ok {
		c.Head, c.sized, c.ended = head, sizedBody{reader, head.Length}, head.Length == 0
		c.Body, c.body, c.parsed = c, &c.sized, plainResponse
		return nil
	}
	for {
		parsed, err := http.ReadResponse(reader, asked) //nolint:bodyclose // That would read it to its end.
		switch {
		case err != nil:
			return err
		case parsed.StatusCode < http.StatusContinue:
			return fmt.Errorf("invalid status %d", parsed.StatusCode)
		case parsed.StatusCode >= http.StatusOK, parsed.StatusCode == http.StatusSwitchingProtocols:
			c.Head = message.Head{Status: parsed.StatusCode, Header: parsed.Header, Length: parsed.ContentLength, Trailers: message.Names(parsed.Trailer)}
			c.Body, c.body, c.parsed, c.ended = c, parsed.Body, parsed, parsed.Body == http.NoBody
			return nil
		case c.request.Informer != nil:
			c.request.Informer.Inform(parsed.StatusCode, parsed.Header)
		}
	}
}

func (c *call) upgrade() error {
	if c.request.Stream != nil || !c.release() {
		c.ended = false
		return errors.New("the endpoint switched protocols during a request")
	}
	c.Body, c.Tunnel, c.Pending = nil, c.conn.conn, peekBuffered(c.conn.reader)
	c.conn.done(Upgraded)
	return nil
}

// Read gives back the connection at the end of the body, so that the client's next request can have it.
func (c *call) Read(p []byte) (n int, err error) {
	if !c.ended {
		n, err = c.body.Read(p)
		c.ended = errors.Is(err, io.EOF)
	}
	if c.ended {
		c.finish()
		err = io.EOF
	}
	return n, err
}

func (c *call) Trailer() http.Header { return c.parsed.Trailer }

func (c *call) Ready() bool { return c.ended || c.conn.reader.Buffered() > 0 }

// finish keeps the connection only if both the request and the response ended exactly where they said they would.
func (c *call) finish() {
	if c.release == nil {
		return
	}
	outcome := Spent
	if c.release() && c.sent.Load() && c.ended && !c.parsed.Close && c.conn.isDrained() {
		outcome = Reusable
	}
	c.release, c.conn.call = nil, nil
	c.conn.done(outcome)
}

func (c *call) Close() {
	if c.finish(); c.sent.Load() { // Otherwise an upload's goroutine may still have it.
		*c = call{plain: c.plain}
		calls.Put(c)
	}
}
