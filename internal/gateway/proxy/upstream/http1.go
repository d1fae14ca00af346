package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
)

// headRequest tells http.ReadResponse that no body follows.
var headRequest = &http.Request{Method: http.MethodHead}

// http1Call is one request's use of a connection. It is also the body of the response.
type http1Call struct {
	pool    *Pool
	conn    *http1Conn
	request *Request
	release func() bool // from the request's context
	// uploaded receives whether a streamed body was sent in full.
	uploaded chan bool

	body     io.Reader
	reusable bool
	ended    bool
}

func (p *Pool) roundTrip1(ctx context.Context, request *Request) (*http.Response, error) {
	if !ValidLine(request.Method, request.Target, request.Host) {
		return nil, errors.New("invalid method, target or host")
	}
	conn, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	call := &http1Call{pool: p, conn: conn, request: request, release: context.AfterFunc(ctx, conn.abort)}
	sendErr := call.send()
	// An endpoint may refuse a request, and hang up, before it has read it all. Its answer is still worth having.
	response, err := call.receive()
	if err != nil {
		call.Close()
		return nil, errors.Join(sendErr, fmt.Errorf("reading the response: %w", err))
	}

	if response.StatusCode == http.StatusSwitchingProtocols {
		if call.uploaded != nil || !call.release() {
			call.Close()
			return nil, errors.New("the endpoint switched protocols during a request")
		}
		conn.release()
		pending, _ := conn.reader.Peek(conn.reader.Buffered()) // What is buffered can always be had.
		response.Body = &Tunnel{Conn: conn.conn, Pending: pending}
		return response, nil
	}
	call.body, call.ended = response.Body, response.Body == http.NoBody
	call.reusable = sendErr == nil && !response.Close
	response.Body = call
	return response, nil
}

func (c *http1Call) send() error {
	w := c.conn.writer
	writeHead(w, c.request)
	if c.request.Stream == nil {
		_, _ = w.Write(c.request.Body) // Flush reports it.
		return w.Flush()
	}

	// The endpoint may answer while the body is still coming.
	c.uploaded = make(chan bool, 1)
	go func() {
		err := writeStream(w, c.request)
		if errors.Is(err, errBrokenStream) {
			// Otherwise the endpoint would wait for the rest, and the caller for the endpoint.
			c.conn.abort()
		}
		c.uploaded <- err == nil
	}()
	return nil
}

// receive skips informational responses. They count against the limit on headers, so they cannot go on for ever.
func (c *http1Call) receive() (*http.Response, error) {
	var asked *http.Request
	if c.request.Method == http.MethodHead {
		asked = headRequest
	}
	c.conn.budget.N = maxHeaderBytes
	for {
		response, err := http.ReadResponse(c.conn.reader, asked)
		switch {
		case err != nil:
			return nil, err
		case response.StatusCode < http.StatusContinue:
			return nil, fmt.Errorf("invalid status %d", response.StatusCode)
		case response.StatusCode >= http.StatusOK, response.StatusCode == http.StatusSwitchingProtocols:
			c.conn.budget.N = math.MaxInt64
			return response, nil
		}
	}
}

func (c *http1Call) Read(p []byte) (int, error) {
	if c.ended {
		return 0, io.EOF
	}
	n, err := c.body.Read(p)
	c.ended = errors.Is(err, io.EOF)
	return n, err
}

// Close keeps the connection only if both the request and the response ended exactly where they said they would.
func (c *http1Call) Close() error {
	conn := c.conn
	if c.release == nil {
		return nil
	}
	reusable := c.release() && c.reusable && c.ended && conn.reader.Buffered() == 0
	c.release = nil
	if c.uploaded != nil {
		select {
		case whole := <-c.uploaded:
			reusable = reusable && whole
		default:
			reusable = false
			conn.abort()
			c.request.Stream.Close()
			<-c.uploaded
		}
	}
	if reusable {
		c.pool.put(conn)
	} else {
		conn.close()
	}
	return nil
}

// Tunnel is a connection that has switched protocols. It has left the pool.
type Tunnel struct {
	net.Conn
	// Pending arrived with the response. It comes before anything that Read returns.
	Pending []byte
}
