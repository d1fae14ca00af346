package h2

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
)

// A client tells that it has read only when much of its window is used up, and windows can be megabytes. So for each
// stallUnit that it may still be reading, it has one more stall timeout.
const (
	stallUnit     = 1 << 20
	maxStallUnits = 16
)

// stream is one request and its response. It is open until both have ended, or it is reset.
type stream struct {
	conn *conn
	id   uint32
	// err is why the stream was closed before its end.
	err error
	// owner is the Call or the serverStream. It is told when the stream is no longer open.
	owner interface{ streamClosed() }
	// changed is signalled when something has arrived, the window has opened, or there is an error.
	changed sync.Cond

	headed, received bool // the peer's head has arrived, and its end
	queue            buffer.Queue
	trailer          http.Header
	readErr          error
	// expected is what is left of a declared length, or negative.
	expected int64
	// Of the window, room is what the peer may still send, and consumed what it can be given back.
	window, room, consumed int

	sent       bool // to the end
	sentBytes  int64
	sendWindow int64

	// The peer may stall for so long, or for ever if it is zero.
	readStall, writeStall time.Duration
}

func (c *conn) open(s *stream, id uint32) {
	s.conn, s.id, s.changed.L = c, id, &c.mu
	s.window, s.room, s.sendWindow, s.expected = c.firstWindow, c.firstWindow, c.initialWindow, -1
	c.streams[id], c.lastID = s, id
}

func (s *stream) isOpen() bool { return s.err == nil && (!s.sent || !s.received) }

func (s *stream) close() {
	c := s.conn
	delete(c.streams, s.id)
	c.spareWindow += s.window - c.firstWindow
	s.owner.streamClosed()
	if c.draining {
		c.drain()
	}
}

// fail closes an open stream without telling the peer.
func (s *stream) fail(err error) {
	if s.isOpen() {
		s.err = err
		s.close()
		s.changed.Broadcast()
		s.conn.writable.Broadcast()
	}
}

func (s *stream) reset(code http2.ErrCode, cause error) {
	if s.isOpen() {
		s.conn.sendReset(s.id, code)
		s.fail(cause)
	}
}

func (s *stream) resetByPeer(code http2.ErrCode) {
	if code == http2.ErrCodeRefusedStream && !s.headed {
		s.fail(message.ErrIgnored)
	} else {
		s.fail(fmt.Errorf("the peer reset the stream with %v", code))
	}
}

// cancel takes the lock.
func (s *stream) cancel() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.reset(http2.ErrCodeCancel, context.Canceled)
}

func (s *stream) receiveData(f *http2.DataFrame) error {
	data := f.Data()
	switch {
	case s.received:
		return violation(s.id, http2.ErrCodeStreamClosed, "DATA follows the end of the stream")
	case !s.headed:
		return malformed(s.id, "DATA precedes the headers")
	case int(f.Length) > s.room:
		return violation(s.id, http2.ErrCodeFlowControl, "DATA exceeds the window")
	case s.expected >= 0 && int64(len(data)) > s.expected:
		return malformed(s.id, "the body is longer than declared")
	case s.expected >= 0:
		s.expected -= int64(len(data))
	}
	s.room -= int(f.Length)
	s.queue.Push(data)
	s.changed.Broadcast()
	if f.StreamEnded() {
		return s.receiveEnd()
	}
	s.credit(int(f.Length) - len(data)) // the padding
	return nil
}

func (s *stream) receiveTrailer(f *http2.MetaHeadersFrame) error {
	switch {
	case s.received:
		return violation(s.id, http2.ErrCodeStreamClosed, "HEADERS follow the end of the stream")
	case !f.StreamEnded() || f.Truncated || len(f.PseudoFields()) > 0:
		return malformed(s.id, "the trailers are invalid")
	}
	s.trailer = headerOf(f)
	return s.receiveEnd()
}

func (s *stream) receiveEnd() error {
	if s.expected > 0 {
		return malformed(s.id, "the body is shorter than declared")
	}
	if s.received = true; s.sent {
		s.close()
	}
	s.changed.Broadcast()
	return nil
}

// credit lets the peer send more, once that is worth a frame.
func (s *stream) credit(n int) {
	if s.consumed += n; s.consumed < s.window/2 || s.received || s.err != nil {
		return
	}
	if c := s.conn; s.queue.Len() <= s.window/2 {
		growth := min(s.window, c.maxWindow-s.window, c.spareWindow)
		s.window, s.consumed, c.spareWindow = s.window+growth, s.consumed+growth, c.spareWindow-growth
	}
	s.conn.sent(s.conn.framer.WriteWindowUpdate(s.id, uint32(s.consumed)))
	s.room, s.consumed = s.room+s.consumed, 0
}

func (s *stream) ready() bool {
	return s.queue.Len() > 0 || s.received || s.err != nil || s.readErr != nil
}

// Read returns the end together with the last bytes, if it has arrived.
func (s *stream) Read(p []byte) (int, error) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if !s.ready() {
		defer s.after(s.readStall, func() { s.stopReading(os.ErrDeadlineExceeded) })()
		for !s.ready() {
			s.changed.Wait()
		}
	}
	if s.readErr != nil {
		return 0, s.readErr
	}
	n := s.queue.Pop(p)
	s.credit(n)
	switch {
	case s.queue.Len() == 0 && s.received:
		return n, io.EOF
	case n == 0:
		return 0, s.err
	default:
		return n, nil
	}
}

func (s *stream) stopReading(err error) {
	if s.readErr == nil {
		s.readErr = err
	}
	s.queue.Clear()
	s.changed.Broadcast()
}

// after calls f with the lock held, unless the limit is zero or stop is called in time.
func (s *stream) after(limit time.Duration, f func()) (stop func() bool) {
	if limit == 0 {
		return func() bool { return false }
	}
	return time.AfterFunc(limit, func() {
		s.conn.mu.Lock()
		defer s.conn.mu.Unlock()
		f()
	}).Stop
}

func (s *stream) sendErr() error {
	if s.conn.err != nil {
		return s.conn.err
	}
	return s.err
}

func (s *stream) sendRoom() int64 { return min(s.sendWindow, s.conn.sendWindow) }

// send waits for the peer's windows, and for the output to have room.
func (s *stream) send(p []byte, end bool) error {
	c := s.conn
	for len(p) > 0 && s.sendErr() == nil {
		switch n := min(int64(len(p)), maxFrameSize, s.sendRoom()); {
		case n <= 0:
			s.awaitWindow()
		case c.pending() >= maxPendingData:
			c.writable.Wait()
		default:
			s.sendData(p[:n], end && int(n) == len(p))
			p = p[n:]
		}
	}
	err := s.sendErr()
	if err == nil && end && !s.sent {
		s.sendData(nil, true)
	}
	return err
}

func (s *stream) sendData(p []byte, end bool) {
	n, flags := int64(len(p)), http2.Flags(0)
	s.sendWindow, s.conn.sendWindow, s.sentBytes = s.sendWindow-n, s.conn.sendWindow-n, s.sentBytes+n
	if end {
		flags = http2.FlagDataEndStream
	}
	if s.conn.frame(http2.FrameData, flags, s.id, p); end {
		s.sendEnd()
	}
}

func (s *stream) awaitWindow() {
	allowance := s.writeStall * time.Duration(1+min(s.sentBytes/stallUnit, maxStallUnits))
	defer s.after(allowance, func() { s.reset(http2.ErrCodeCancel, os.ErrDeadlineExceeded) })()
	for s.sendRoom() <= 0 && s.sendErr() == nil {
		if s.sendWindow <= 0 {
			s.changed.Wait()
		} else {
			s.conn.writable.Wait()
		}
	}
}

// widen changes the window for sending, and reports whether it is still within bounds.
func (s *stream) widen(by int64) bool {
	if s.sendWindow <= 0 {
		s.changed.Broadcast()
	}
	s.sendWindow += by
	return s.sendWindow <= math.MaxInt32
}

// sendLast sends the rest of a body, and its trailers.
func (s *stream) sendLast(p []byte, trailer http.Header) error {
	none := true // Trailers can be announced, and then not come.
	for _, values := range trailer {
		none = none && len(values) == 0
	}
	if err := s.send(p, none); err != nil || none {
		return err
	}
	s.conn.fields(trailer)
	s.sendBlock(true)
	return nil
}

func (s *stream) sendBlock(end bool) {
	if s.conn.sendBlock(s.id, end); end {
		s.sendEnd()
	}
}

func (s *stream) sendEnd() {
	if s.sent = true; s.received {
		s.close()
	}
}
