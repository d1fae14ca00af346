package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

const (
	// smallBody is the largest body that is read before an endpoint is chosen. It can then go out in the same write as
	// the headers.
	smallBody = 32 << 10
	// maxReplayed is how much of a larger body is kept, so that the request can be sent again.
	maxReplayed = 64 << 10
)

// requestBody is a client's body, which each try reads from its start, in a goroutine of its own.
type requestBody struct {
	x *exchange
	// trailer has the announced names from the start, and their values once err is io.EOF.
	trailer http.Header

	reading sync.Mutex // held while the client's body is read

	mu     sync.Mutex
	reader *bodyReader // the only one that may read
	// err is io.EOF, or the client's fault.
	err    error
	closed bool
	// kept has all that was read, until that exceeds keep and is dropped.
	kept    []byte
	keep    int
	dropped bool
}

// bodyReader is one try's message.Stream.
type bodyReader struct {
	body   *requestBody
	offset int // in what is kept
}

// attach makes b the body of the outgoing request, and reports whether it could. If not, either the client failed or
// ctx's deadline has passed.
func (b *requestBody) attach(ctx context.Context) bool {
	x, r := b.x, b.x.r
	b.reader = &bodyReader{body: b}
	// A client that expects 100 Continue sends nothing until the endpoint asks for it.
	if 0 < r.ContentLength && r.ContentLength <= smallBody && len(r.Trailer) == 0 && r.Header["Expect"] == nil {
		return b.readWhole(ctx)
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
	if x.out.HTTP2 && r.ContentLength < 0 {
		x.w.AllowPauses()
	}
	switch {
	case len(x.rule.mirrors) > 0:
		b.keep = maxMirroredBody
	case x.out.HTTP2 || x.isIdempotent():
		b.keep = maxReplayed
	}
	x.out.Stream, x.out.StreamLength, x.out.Trailers = b.reader, r.ContentLength, message.Names(b.trailer)
	return true
}

func (b *requestBody) readWhole(ctx context.Context) bool {
	if _, limited := ctx.Deadline(); limited {
		defer context.AfterFunc(ctx, b.close)()
	}
	// Memory is taken as the bytes arrive, not on the client's word.
	whole := bytes.NewBuffer(make([]byte, 0, min(b.x.r.ContentLength, 4<<10)+bytes.MinRead))
	_, err := whole.ReadFrom(b.reader)
	b.x.out.Body = whole.Bytes()
	return err == nil
}

func (r *bodyReader) Trailer() http.Header { return r.body.trailer }

// Read may find the reader of an earlier try still waiting for the client. What that gets is kept for this one.
func (r *bodyReader) Read(p []byte) (int, error) {
	if n, err := r.replay(p); n > 0 || err != nil {
		return n, err
	}
	b := r.body
	b.reading.Lock()
	defer b.reading.Unlock()
	if n, err := r.replay(p); n > 0 || err != nil {
		return n, err
	}
	r.trim()
	n, err := b.x.r.Body.Read(p)
	b.x.countReceived(int64(n))
	r.note(p[:n], err)
	return n, err
}

// replay returns nothing if the client's body has to be read.
func (r *bodyReader) replay(p []byte) (int, error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed || b.reader != r:
		return 0, http.ErrBodyReadAfterClose
	case r.offset >= len(b.kept):
		return 0, b.err
	}
	n := copy(p, b.kept[r.offset:])
	r.offset += n
	return n, nil
}

// trim drops what is kept if that is too much, unless another reader has taken over and needs it.
func (r *bodyReader) trim() {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	if (b.keep == 0 || len(b.kept) > b.keep) && b.reader == r {
		b.kept, b.dropped = nil, true
	}
}

func (r *bodyReader) note(read []byte, err error) {
	b := r.body
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	if !b.dropped {
		b.kept = append(b.kept, read...)
		r.offset = len(b.kept)
	}
	if b.err = err; errors.Is(err, io.EOF) {
		for name := range b.trailer {
			b.trailer[name] = b.x.r.Trailer[name]
		}
	}
}

// rewind gives the outgoing request the body from its start, and reports whether that is still there.
func (b *requestBody) rewind() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped {
		return false
	}
	b.reader = &bodyReader{body: b}
	b.x.out.Stream = b.reader
	return true
}

// commit says that there will be no more tries.
func (b *requestBody) commit() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.x.rule.mirrors) == 0 {
		b.keep = 0
	}
}

// close interrupts a Read.
func (b *requestBody) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.closed = true
		b.x.r.Body.Close()
	}
}

// finish returns once nothing uses the client's request any more.
func (b *requestBody) finish() {
	b.close()
	b.reading.Lock()
	defer b.reading.Unlock()
}

func (b *requestBody) hasEnded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Is(b.err, io.EOF)
}

// failure says how the client failed to deliver the body, if it did.
func (b *requestBody) failure(ctx context.Context) failure {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch gone := errors.Is(ctx.Err(), context.Canceled); {
	case gone && b.x.proxy.ctx.Err() != nil:
		return shuttingDown
	case gone:
		return clientGone
	case b.err == nil, errors.Is(b.err, io.EOF):
		return noFailure
	case errors.Is(b.err, os.ErrDeadlineExceeded):
		return slowClient
	default:
		b.x.cause = b.err
		return badRequest
	}
}

// copyOfWhole returns the body, if all of it has been read and kept.
func (b *requestBody) copyOfWhole() ([]byte, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A reader that knows the length need not read on to the end.
	whole := errors.Is(b.err, io.EOF) || int64(len(b.kept)) == b.x.r.ContentLength
	return b.kept, whole && !b.dropped && len(b.kept) <= maxMirroredBody
}
