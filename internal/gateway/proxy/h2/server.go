package h2

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

const (
	// maxStreams bounds both the open streams and the running handlers. A client that resets a stream frees the first at
	// once, but not the second, so it gains nothing by it (CVE-2023-44487).
	maxStreams = 250
	// maxWaiting bounds the requests that wait for a handler, which it takes resets to bring about.
	maxWaiting = 4 * maxStreams
	// A client is sent away once so many of its streams have been reset, and more than have not.
	maxResets = 1000

	// A connection's streams may hold 64 KiB of body each, and these more: each, and all together.
	maxRequestWindow, spareRequestWindow = 1 << 20, 4 << 20
	// goAwayPause is how long a client has to confirm that it opens no more streams.
	goAwayPause = time.Second
)

// goAwayPing follows the first GOAWAY. Its answer follows the last stream that the client opened before it knew.
var goAwayPing = [8]byte{'g', 'o', ' ', 'a', 'w', 'a', 'y'}

// serverConn is a client's connection.
type serverConn struct {
	conn
	config  *message.ServerConfig
	handler message.Handler

	// waiting have been received, but have no handler yet.
	waiting  []*serverStream
	running  int
	handlers sync.WaitGroup

	requests, resets int
	lastServed       uint32
	goingAway        bool
	idleSince        time.Time
	// timer ends an idle connection, and then the pause between the two GOAWAYs.
	timer *time.Timer
}

// Serve serves a client's connection, and closes it. The caller has set the read deadline for the client's preface.
func Serve(netConn net.Conn, config *message.ServerConfig, handler message.Handler) {
	defer netConn.Close()
	c := &serverConn{config: config, handler: handler, idleSince: time.Now()}
	c.net, c.spawn, c.firstWindow, c.maxWindow, c.spareWindow = netConn, config.Go, defaultWindow, maxRequestWindow, spareRequestWindow
	reader := bufio.NewReaderSize((*serverInput)(c), 8<<10)
	c.init(c, reader, config.MaxHeaderBytes)

	c.mu.Lock()
	c.sendSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: maxStreams})
	c.timer = time.AfterFunc(config.IdleTimeout, c.onTimer)
	c.mu.Unlock()
	defer c.timer.Stop()

	err := errPanicked
	defer func() {
		if drained := c.isDrained(); c.end(err, c.lastServed) {
			handler.Malformed(http.StatusBadRequest, err)
			tcp.Discard(netConn, message.Linger)
		} else if drained {
			tcp.AwaitDelivery(netConn, config.StallTimeout)
		}
		tcp.Abort(netConn)
		c.handlers.Wait()
	}()
	err = c.read(reader)
}

// read takes the lock, and returns what has ended the connection.
func (c *serverConn) read(reader io.Reader) error {
	preface := make([]byte, len(http2.ClientPreface))
	if _, err := io.ReadFull(reader, preface); err != nil {
		return err
	}
	if string(preface) != http2.ClientPreface {
		return http2.ConnectionError(http2.ErrCodeProtocol)
	}
	if err := c.readFrame(); err != nil {
		return err
	}
	_ = c.net.SetReadDeadline(time.Time{}) // Only a closed connection refuses.
	defer context.AfterFunc(c.config.Closing, c.shutDown)()
	return c.readFrames()
}

// isDrained takes the lock, and reports whether the last stream has ended after a GOAWAY.
func (c *serverConn) isDrained() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closing && c.err == nil
}

// serverInput starts the handlers only when all that has arrived has been parsed. A short body is then complete, and a
// request that was reset at once never starts.
type serverInput serverConn

func (in *serverInput) Read(p []byte) (int, error) {
	c := (*serverConn)(in)
	c.mu.Lock()
	c.startHandlers()
	c.mu.Unlock()
	return c.net.Read(p)
}

func (c *serverConn) startHandlers() {
	taken := 0
	for ; taken < len(c.waiting) && c.running < maxStreams; taken++ {
		if s := c.waiting[taken]; s.err == nil {
			c.running++
			c.handlers.Add(1)
			s.start()
		}
	}
	c.waiting = slices.Delete(c.waiting, 0, taken)
}

func (c *serverConn) headers(_ *stream, f *http2.MetaHeadersFrame) error {
	switch id := f.StreamID; {
	case id%2 == 1 && id <= c.lastID && f.StreamEnded() && len(f.PseudoFields()) == 0:
		return nil // These are trailers that have crossed a reset.
	case id%2 == 0 || id <= c.lastID:
		return http2.ConnectionError(http2.ErrCodeProtocol)
	case len(c.waiting) >= maxWaiting:
		return http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
	case c.draining || len(c.streams) >= maxStreams:
		return http2.StreamError{StreamID: id, Code: http2.ErrCodeRefusedStream}
	}

	s := &serverStream{server: c}
	if !f.Truncated {
		if err := s.parse(f); err != nil {
			return err
		}
	}
	s.open(f.StreamID)
	c.requests, c.lastServed = c.requests+1, s.id
	if f.StreamEnded() {
		if err := s.receiveEnd(); err != nil {
			return err
		}
	}
	if f.Truncated {
		c.handler.Malformed(http.StatusRequestHeaderFieldsTooLarge, errors.New("the request's headers are too large"))
		s.sendHead(&message.Head{Status: http.StatusRequestHeaderFieldsTooLarge}, true)
		s.finish()
		return nil
	}
	c.waiting = append(c.waiting, s)
	return nil
}

func (c *serverConn) streamError(violation http2.StreamError) {
	if violation.StreamID%2 == 1 {
		c.lastID = max(c.lastID, violation.StreamID) // Refused headers have used up their stream.
	}
	if violation.Cause != nil {
		c.handler.Malformed(http.StatusBadRequest, violation.Cause)
	}
	c.sendReset(violation.StreamID, violation.Code)
}

func (c *serverConn) goAway(*http2.GoAwayFrame) { c.beginGoAway() }

func (c *serverConn) heard(frame http2.Frame) {
	if ping, ok := frame.(*http2.PingFrame); ok && c.goingAway && ping.IsAck() && ping.Data == goAwayPing {
		c.finishGoAway()
	}
}

// shutDown takes the lock.
func (c *serverConn) shutDown() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beginGoAway()
}

// beginGoAway still serves the requests that are on their way (RFC 9113, section 6.8).
func (c *serverConn) beginGoAway() {
	if !c.goingAway {
		c.goingAway = true
		c.sent(c.framer.WriteGoAway(math.MaxInt32, http2.ErrCodeNo, nil))
		c.sent(c.framer.WritePing(false, goAwayPing))
		c.timer.Reset(goAwayPause)
	}
}

func (c *serverConn) finishGoAway() {
	if c.goingAway = true; !c.draining {
		c.sent(c.framer.WriteGoAway(c.lastServed, http2.ErrCodeNo, nil))
		c.drain()
	}
}

// onTimer takes the lock.
func (c *serverConn) onTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch left := c.config.IdleTimeout - time.Since(c.idleSince); {
	case c.err != nil:
	case c.goingAway:
		c.finishGoAway()
	case len(c.streams) > 0:
		c.timer.Reset(c.config.IdleTimeout)
	case left > 0:
		c.timer.Reset(left)
	default:
		c.beginGoAway()
	}
}

func (c *serverConn) streamClosed(s *serverStream) {
	if len(c.streams) == 0 {
		c.idleSince = time.Now()
	}
	if s.err != nil && !s.sent {
		if c.resets++; c.resets > max(maxResets, c.requests/2) {
			c.beginGoAway()
		}
	}
}
