// Package h2 carries HTTP/2 (RFC 9113), from clients and to endpoints.
//
// It stands in for net/http's, in which every frame passes between goroutines and most leave in a write of their own.
// Here one goroutine reads a connection, and each stream's own goroutine appends its frames to a buffer that is written
// as a whole. Frames and header blocks are parsed by golang.org/x/net/http2.
//
// One mutex guards a connection and all its streams. It is never held during I/O. Unexported methods expect it to be
// held, unless they say otherwise.
package h2

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"net"
	"slices"
	"sync"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/buffer"
)

// These are the protocol's defaults, which this side leaves as they are.
const (
	maxFrameSize    = 16 << 10
	headerTableSize = 4 << 10
	defaultWindow   = 65535
)

const (
	// connWindow is so large, and is given back so early, that it never holds up a sender. Otherwise one stream that is
	// not read would stop all the others. The streams' own windows bound the memory.
	connWindow = 1 << 30
	// maxSettings bounds the work for one frame, since a setting can concern every stream.
	maxSettings = 100
)

var errPanicked = errors.New("reading a frame has caused a panic")

// role is what differs between a client's connection and one to an endpoint.
type role interface {
	// headers takes the header block of a stream whose head has not arrived yet. The stream is nil if it is not open.
	headers(*stream, *http2.MetaHeadersFrame) error
	// streamError takes the peer's violation on a stream that is not open.
	streamError(http2.StreamError)
	goAway(*http2.GoAwayFrame)
	// heard is told of every frame, before it is acted on.
	heard(http2.Frame)
}

// conn is what both roles share: settings, flow control, and the life of streams.
type conn struct {
	net    net.Conn
	role   role
	spawn  func(func())
	framer *http2.Framer
	// A stream may receive firstWindow bytes, and more up to maxWindow for as long as it is read as fast as they arrive.
	firstWindow, maxWindow int

	mu      sync.Mutex
	streams map[uint32]*stream
	lastID  uint32 // of the streams that have been opened
	// draining means that no more streams are opened, and that the connection closes after the last.
	draining bool
	// err is set once nothing more can be sent.
	err error
	// spareWindow is by how much the streams' windows may still grow, all together.
	spareWindow int
	// lastResets has the streams that this side has reset lately. The peer may not know yet.
	lastResets [32]uint32
	uncredited int // of the connection's window

	// What the peer allows.
	settled               bool   // its first SETTINGS have arrived
	maxStreams, maxFields uint32 // the latter as the size of a header block
	initialWindow         int64
	sendWindow            int64

	// writable is signalled when the connection's window opens, the output shrinks, or a stream ends.
	writable  sync.Cond
	out       *buffer.Buffer // nil unless something waits to be written
	replies   int            // how much of out answers the peer's frames
	flushing  bool
	flushTask func()
	closing   bool // after the output has been written
	encoder   *hpack.Encoder
	block     bytes.Buffer // the encoder's output
}

func (c *conn) init(r role, reader *bufio.Reader, maxHeaderBytes int) {
	c.role, c.streams, c.flushTask, c.writable.L = r, map[uint32]*stream{}, c.flush, &c.mu
	c.maxStreams, c.maxFields, c.initialWindow, c.sendWindow = math.MaxUint32, math.MaxUint32, defaultWindow, defaultWindow
	c.encoder = hpack.NewEncoder(&c.block)
	c.framer = http2.NewFramer((*output)(c), reader)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	c.framer.MaxHeaderListSize = uint32(min(maxHeaderBytes, math.MaxInt32))
	c.framer.SetMaxReadFrameSize(maxFrameSize)
	c.framer.SetReuseFrames()
}

func (c *conn) sendSettings(settings ...http2.Setting) {
	c.sent(c.framer.WriteSettings(append(settings,
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: uint32(c.firstWindow)},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: c.framer.MaxHeaderListSize})...))
	c.sent(c.framer.WriteWindowUpdate(0, connWindow-defaultWindow))
}

// readFrames takes the lock, and returns what has ended the connection.
func (c *conn) readFrames() (err error) {
	for err == nil {
		err = c.readFrame()
	}
	return err
}

// readFrame takes the lock. An error ends the connection.
func (c *conn) readFrame() error {
	frame, err := c.framer.ReadFrame()
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.pending()
	if err == nil {
		err = c.handle(frame)
	}
	if violation, ok := errors.AsType[http2.StreamError](err); ok {
		if s := c.streams[violation.StreamID]; s != nil {
			s.reset(violation.Code, violation)
		} else {
			c.role.streamError(violation)
		}
		err = nil
	}
	// A peer that asks for answers and does not read them has to wait.
	for c.replies += c.pending() - before; err == nil && c.err == nil && c.replies > maxPendingReplies; {
		c.writable.Wait()
	}
	return err
}

func (c *conn) handle(frame http2.Frame) error {
	if settings, ok := frame.(*http2.SettingsFrame); !c.settled && (!ok || settings.IsAck()) {
		return http2.ConnectionError(http2.ErrCodeProtocol)
	}
	c.role.heard(frame)
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.handleHeaders(f)
	case *http2.DataFrame:
		return c.handleData(f)
	case *http2.WindowUpdateFrame:
		return c.handleWindowUpdate(f)
	case *http2.RSTStreamFrame:
		s, err := c.find(f.StreamID)
		if s != nil {
			s.resetByPeer(f.ErrCode)
		}
		return err
	case *http2.SettingsFrame:
		return c.handleSettings(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			c.sent(c.framer.WritePing(true, f.Data))
		}
	case *http2.GoAwayFrame:
		c.role.goAway(f)
	case *http2.PriorityFrame:
		return checkPriority(f.StreamID, f.PriorityParam)
	case *http2.PushPromiseFrame:
		return http2.ConnectionError(http2.ErrCodeProtocol)
	}
	return nil
}

func violation(id uint32, code http2.ErrCode, cause string) error {
	return http2.StreamError{StreamID: id, Code: code, Cause: errors.New(cause)}
}

func malformed(id uint32, cause string) error { return violation(id, http2.ErrCodeProtocol, cause) }

func checkPriority(id uint32, priority http2.PriorityParam) error {
	if priority.StreamDep == id {
		return malformed(id, "a stream depends on itself")
	}
	return nil
}

// find returns nil for a stream that has closed, and an error for one that was never opened.
func (c *conn) find(id uint32) (*stream, error) {
	if id > c.lastID || id%2 == 0 {
		return nil, http2.ConnectionError(http2.ErrCodeProtocol)
	}
	return c.streams[id], nil
}

func (c *conn) handleHeaders(f *http2.MetaHeadersFrame) error {
	if err := checkPriority(f.StreamID, f.Priority); err != nil {
		return err
	}
	s := c.streams[f.StreamID]
	if s != nil && s.headed {
		return s.receiveTrailer(f)
	}
	return c.role.headers(s, f)
}

func (c *conn) handleData(f *http2.DataFrame) error {
	if c.uncredited += int(f.Length); c.uncredited > connWindow/2 {
		c.sent(c.framer.WriteWindowUpdate(0, uint32(c.uncredited)))
		c.uncredited = 0
	}
	switch s, err := c.find(f.StreamID); {
	case err != nil:
		return err
	case s != nil:
		return s.receiveData(f)
	case slices.Contains(c.lastResets[:], f.StreamID):
		return nil
	default:
		return http2.StreamError{StreamID: f.StreamID, Code: http2.ErrCodeStreamClosed}
	}
}

func (c *conn) handleWindowUpdate(f *http2.WindowUpdateFrame) error {
	if f.StreamID == 0 {
		if c.sendWindow <= 0 {
			c.writable.Broadcast()
		}
		if c.sendWindow += int64(f.Increment); c.sendWindow > math.MaxInt32 {
			return http2.ConnectionError(http2.ErrCodeFlowControl)
		}
		return nil
	}
	s, err := c.find(f.StreamID)
	if s != nil && !s.widen(int64(f.Increment)) {
		return violation(s.id, http2.ErrCodeFlowControl, "the window overflows")
	}
	return err
}

func (c *conn) handleSettings(f *http2.SettingsFrame) error {
	switch {
	case f.IsAck():
		return nil
	case f.NumSettings() > maxSettings:
		return http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
	}
	if err := f.ForeachSetting(c.applySetting); err != nil {
		return err
	}
	c.settled = true
	c.sent(c.framer.WriteSettingsAck())
	return nil
}

func (c *conn) applySetting(setting http2.Setting) error {
	if err := setting.Valid(); err != nil {
		return err
	}
	switch setting.ID {
	case http2.SettingHeaderTableSize:
		c.encoder.SetMaxDynamicTableSize(setting.Val)
	case http2.SettingMaxConcurrentStreams:
		c.maxStreams = setting.Val
	case http2.SettingMaxHeaderListSize:
		c.maxFields = setting.Val
	case http2.SettingInitialWindowSize:
		growth := int64(setting.Val) - c.initialWindow
		c.initialWindow += growth
		for _, s := range c.streams {
			if !s.widen(growth) {
				return http2.ConnectionError(http2.ErrCodeFlowControl)
			}
		}
	default:
	}
	return nil
}

func (c *conn) sendReset(id uint32, code http2.ErrCode) {
	copy(c.lastResets[1:], c.lastResets[:])
	c.lastResets[0] = id
	c.sent(c.framer.WriteRSTStream(id, code))
}

// drain closes the connection as soon as it has no stream.
func (c *conn) drain() {
	if c.draining = true; len(c.streams) == 0 {
		c.closeAfterOutput()
	}
}

// end takes the lock, and fails all streams with the error that ended the reading. It reports whether that was the
// peer's violation, of which it is then told.
func (c *conn) end(err error, lastServed uint32) (violated bool) {
	code, violated := errors.AsType[http2.ConnectionError](err)
	if errors.Is(err, http2.ErrFrameTooLarge) {
		code, violated = http2.ConnectionError(http2.ErrCodeFrameSize), true
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if violated {
		c.sent(c.framer.WriteGoAway(lastServed, http2.ErrCode(code), nil))
	}
	// It is not wrapped, since a stream would take io.EOF for the end of its body, and a deadline for its own.
	c.fail(errors.New("the connection has ended: " + err.Error()))
	for _, s := range c.streams {
		s.fail(c.err)
	}
	if violated {
		c.closeAfterOutput()
	}
	return violated
}

// fail stops all sending.
func (c *conn) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	for _, s := range c.streams {
		s.changed.Broadcast()
	}
	c.writable.Broadcast()
}
