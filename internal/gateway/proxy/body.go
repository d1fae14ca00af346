package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/upstream"
)

// smallBody is the largest body that is read before an endpoint is chosen. It can then go out in the same write as
// the headers, and again if an HTTP/2 endpoint declines it.
const smallBody = 32 << 10

// lingerFor is how long net/http may go on discarding a body that nobody wants. Closing a connection with bytes unread
// resets it, which can cost the client the response.
const lingerFor = 500 * time.Millisecond

// requestBody reads a client's body within the stall timeout. Whoever sends it on does so from another goroutine, and
// may close it at any time, even after the handler has returned and the ResponseWriter must be left alone.
type requestBody struct {
	x        *exchange
	control  *http.ResponseController
	mayPause bool // the client may pause for as long as it likes
	trailer  http.Header
	ended    atomic.Bool

	reading sync.Mutex // held during a Read

	mu     sync.Mutex
	closed bool
	err    error // the client's fault
	// kept is a copy for mirrors while keeping is true.
	kept    []byte
	keeping bool
}

func newRequestBody(x *exchange) *requestBody {
	b := &requestBody{x: x, control: http.NewResponseController(x.w)}
	// Otherwise net/http would discard the rest of the body when a response begins. Here and below, the controller
	// fails only for an unknown ResponseWriter or a closed connection, which a read then reports.
	_ = b.control.EnableFullDuplex()
	return b
}

// attach makes b the body of out, and reports whether it could. If not, either the client failed or ctx's deadline
// has passed.
func (b *requestBody) attach(ctx context.Context, out *upstream.Request, keepCopy bool) bool {
	r := b.x.r
	if 0 < r.ContentLength && r.ContentLength <= smallBody && len(r.Trailer) == 0 {
		if _, limited := ctx.Deadline(); limited {
			defer context.AfterFunc(ctx, func() {
				if errors.Is(ctx.Err(), context.DeadlineExceeded) {
					b.Close()
				}
			})()
		}
		// Memory is taken as the bytes arrive, not on the client's word.
		var err error
		out.Body, err = io.ReadAll(b)
		return err == nil
	}
	for name := range r.Trailer {
		if !isForwardingHeader(name) {
			if b.trailer == nil {
				b.trailer = http.Header{}
			}
			b.trailer[name] = nil
		}
	}
	// Only this can be a gRPC stream. Towards HTTP/1.1, each paused stream would hold a connection.
	b.mayPause = r.ProtoMajor == 2 && out.HTTP2 && r.ContentLength < 0
	b.keeping = keepCopy
	out.Stream, out.StreamLength, out.Trailer = b, r.ContentLength, b.trailer
	return true
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.ended.Load() {
		return 0, io.EOF
	}
	if !b.beforeRead() {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.x.r.Body.Read(p)
	b.x.countReceived(int64(n))
	b.afterRead(p[:n], err)
	return n, err
}

func (b *requestBody) beforeRead() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed && !b.mayPause {
		_ = b.control.SetReadDeadline(time.Now().Add(b.x.proxy.limits.StallTimeout))
	}
	return !b.closed
}

func (b *requestBody) afterRead(read []byte, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	if !b.mayPause {
		// The wait for the endpoint to take these bytes is not the client's doing.
		_ = b.control.SetReadDeadline(time.Time{})
	}
	if b.keeping = b.keeping && len(b.kept)+len(read) <= maxMirroredBody; b.keeping {
		b.kept = append(b.kept, read...)
	}
	if errors.Is(err, io.EOF) {
		for name := range b.trailer {
			b.trailer[name] = b.x.r.Trailer[name]
		}
		b.ended.Store(true)
	} else if err != nil {
		b.err = err
	}
}

// Close interrupts a Read.
func (b *requestBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed && !b.ended.Load() {
		_ = b.control.SetReadDeadline(time.Unix(1, 0))
	}
	b.closed = true
	return nil
}

// finish returns once nothing uses the client's request any more.
func (b *requestBody) finish() {
	b.Close()
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.x.r.ProtoMajor == 1 && !b.ended.Load() {
		_ = b.control.SetReadDeadline(time.Now().Add(lingerFor))
	}
}

// failure says how the client failed to deliver the body, if it did.
func (b *requestBody) failure() failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.err == nil:
		return noFailure
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		return slowClient
	case b.x.r.Context().Err() != nil:
		return clientGone
	default:
		return badRequest
	}
}

// copyOfWhole returns the body, if all of it has been read and kept.
func (b *requestBody) copyOfWhole() ([]byte, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A reader that knows the length need not read on to the end.
	return b.kept, b.keeping && (b.ended.Load() || int64(len(b.kept)) == b.x.r.ContentLength)
}
