package h2

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// maxInformational bounds the responses that may wait to be passed on before the final one.
const maxInformational = 16

var errClosed = errors.New("the response has been closed")

// Call is a request to an endpoint. It is also the body of the response.
type Call struct {
	stream
	method   string
	informer message.Informer
	release  func() bool // from the request's context

	informational []message.Head
	response      message.Response
}

func (*Call) streamClosed() {}

func (c *Call) begin(r *message.Request, scheme string) {
	c.method, c.informer = r.Method, r.Informer
	body, stream, length := r.Body, r.Stream, r.StreamLength
	if stream == nil {
		length = int64(len(body))
	}
	conn := c.conn
	conn.field(":method", r.Method)
	conn.field(":scheme", scheme)
	conn.field(":authority", r.Host)
	conn.field(":path", r.Target)
	conn.head(r.Header, length, r.Trailers)
	c.sendBlock(stream == nil && length == 0)

	// The endpoint may answer while the body is still coming, so whatever would wait gets a goroutine.
	switch {
	case stream != nil:
		conn.spawn(func() { c.upload(stream) })
	case length == 0:
	case length > min(maxFrameSize, c.sendRoom()) || conn.pending() >= maxPendingData:
		conn.spawn(func() { c.uploadPart(body, true, nil) })
	default:
		c.sendData(body, true)
	}
}

// upload takes the lock.
func (c *Call) upload(from message.Stream) {
	var parts buffer.Reader
	defer parts.Release()
	for {
		switch part, err := parts.Next(from); {
		case errors.Is(err, io.EOF):
			c.uploadPart(part, true, from.Trailer())
			return
		case err != nil:
			c.cancel()
			return
		case !c.uploadPart(part, false, nil):
			return
		}
	}
}

// uploadPart takes the lock, and reports whether more can be sent. If not, the reader of the response learns why.
func (c *Call) uploadPart(p []byte, last bool, trailer http.Header) bool {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	if !c.conn.fits(trailer, 0) {
		c.reset(http2.ErrCodeCancel, message.ErrHeadersTooLarge)
	}
	if last {
		return c.sendLast(p, trailer) == nil
	}
	return c.send(p, false) == nil
}

func (c *Call) receiveHead(f *http2.MetaHeadersFrame) error {
	text := f.PseudoValue("status")
	status, err := strconv.Atoi(text)
	switch {
	case f.Truncated:
		return malformed(c.id, "the response's headers are too large")
	case err != nil || len(text) != 3 || status < http.StatusContinue || status == http.StatusSwitchingProtocols:
		return malformed(c.id, "the status is invalid")
	case status < http.StatusOK && (f.StreamEnded() || len(c.informational) == maxInformational):
		return malformed(c.id, "informational responses lead to no final one")
	}

	defer c.changed.Broadcast()
	head := message.Head{Status: status, Header: headerOf(f)}
	if status < http.StatusOK {
		c.informational = append(c.informational, head)
		return nil
	}
	if head.Length, err = declaredLength(c.id, head.Header); err != nil {
		return err
	}
	if c.expected = 0; message.HasBody(c.method, status) {
		if f.StreamEnded() && head.Length < 0 {
			head.Length = 0
		}
		c.expected = head.Length
	}
	head.Trailers = message.Names(announcedTrailers(head.Header))
	c.headed, c.response = true, message.Response{Head: head, Body: c}
	if f.StreamEnded() {
		return c.receiveEnd()
	}
	return nil
}

// Response waits for the final response. Until that is closed, the end of ctx resets the stream.
func (c *Call) Response(ctx context.Context) (*message.Response, error) {
	c.release = context.AfterFunc(ctx, c.cancel)
	if err := c.awaitHead(); err != nil {
		c.Close()
		return nil, err
	}
	return &c.response, nil
}

// awaitHead takes the lock.
func (c *Call) awaitHead() error {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	for {
		switch {
		case len(c.informational) > 0:
			head := c.informational[0]
			if c.informational = c.informational[1:]; c.informer != nil {
				c.conn.unlocked(func() { c.informer.Inform(head.Status, head.Header) })
			}
		case c.headed:
			return nil
		case c.err != nil:
			return c.err
		default:
			c.changed.Wait()
		}
	}
}

// Trailer is that of message.Stream.
func (c *Call) Trailer() http.Header { return c.trailer }

// Ready is that of message.Body.
func (c *Call) Ready() bool {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	return c.ready()
}

// Close resets the stream, unless it has ended both ways.
func (c *Call) Close() {
	c.release()
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.reset(http2.ErrCodeCancel, errClosed)
	c.stopReading(errClosed)
}
