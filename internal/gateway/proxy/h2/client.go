package h2

import (
	"bufio"
	"context"
	"fmt"
	"math"
	"net"

	"golang.org/x/net/http2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

const (
	// So much of a response can pile up for a client that reads slowly.
	firstResponseWindow = 128 << 10
	maxResponseWindow   = 512 << 10
	// maxClientStreams spreads the load on an endpoint that sets no limit, as gRPC servers do not.
	maxClientStreams = 1000
	// probeAfter is how many calls of Silent find a request unanswered before the endpoint is probed.
	probeAfter = 2
)

// ClientConn is a connection to an endpoint, which many requests share.
type ClientConn struct {
	conn
	scheme string

	// unanswered means that nothing has arrived since a request was sent, for so many checks.
	unanswered bool
	checks     int
}

// NewClientConn returns once the endpoint has sent its settings, and so has shown that it speaks HTTP/2. It has closed
// the connection if it fails. It reads and writes in goroutines that spawn starts, which end with the connection.
func NewClientConn(ctx context.Context, netConn net.Conn, scheme string, spawn func(func())) (*ClientConn, error) {
	c := &ClientConn{scheme: scheme}
	c.net, c.spawn, c.firstWindow, c.maxWindow, c.spareWindow = netConn, spawn, firstResponseWindow, maxResponseWindow, math.MaxInt32
	c.init(c, bufio.NewReaderSize(netConn, 64<<10), message.MaxResponseHeaderBytes)
	c.mu.Lock()
	c.append([]byte(http2.ClientPreface))
	c.sendSettings(http2.Setting{ID: http2.SettingEnablePush, Val: 0})
	c.mu.Unlock()

	stop := context.AfterFunc(ctx, func() { tcp.Abort(netConn) })
	err := c.readFrame()
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		tcp.Abort(netConn)
		return nil, fmt.Errorf("waiting for the endpoint's HTTP/2 settings: %w", err)
	}
	spawn(c.read)
	return c, nil
}

// read takes the lock.
func (c *ClientConn) read() {
	err := errPanicked
	defer func() {
		if c.end(err, 0) {
			tcp.Discard(c.net, message.Linger)
		}
		tcp.Abort(c.net)
	}()
	err = c.readFrames()
}

// State returns how many requests are open, and whether the connection will ever take more.
func (c *ClientConn) State() (requests int, usable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.streams), c.usable()
}

func (c *ClientConn) usable() bool { return c.err == nil && !c.draining && c.maxStreams > 0 }

// Silent is to be called at intervals. It reports whether the endpoint has answered neither a request nor a probe.
//
// The probe is a SETTINGS frame without settings, which must be acknowledged at once. A PING would do as much, but gRPC
// servers hang up on clients that send those.
func (c *ClientConn) Silent() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.unanswered || c.err != nil {
		return false
	}
	if c.checks++; c.checks == probeAfter {
		c.sent(c.framer.WriteSettings())
	}
	return c.checks > probeAfter
}

func (c *ClientConn) heard(http2.Frame) { c.unanswered, c.checks = false, 0 }

// Send begins a request, and returns neither a call nor an error if the connection has no room for it. It does not wait.
func (c *ClientConn) Send(r *message.Request) (*Call, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.usable() || uint32(len(c.streams)) >= min(c.maxStreams, maxClientStreams) {
		return nil, nil
	}
	if !c.fits(r.Header, len(":method:scheme:authority:path")+len(r.Method)+len(c.scheme)+len(r.Host)+len(r.Target)+len(r.Trailers)+4*fieldOverhead) {
		return nil, message.ErrHeadersTooLarge
	}
	call := new(Call)
	call.owner = call
	c.open(&call.stream, (c.lastID+1)|1)
	c.unanswered, c.draining = true, c.lastID == math.MaxInt32
	call.begin(r, c.scheme)
	return call, nil
}

func (c *ClientConn) headers(s *stream, f *http2.MetaHeadersFrame) error {
	if s == nil {
		_, err := c.find(f.StreamID)
		return err
	}
	return s.owner.(*Call).receiveHead(f)
}

// streamError concerns a stream that has closed, and has crossed its reset.
func (*ClientConn) streamError(http2.StreamError) {}

func (c *ClientConn) goAway(f *http2.GoAwayFrame) {
	for id, s := range c.streams {
		if id > f.LastStreamID && !s.headed {
			s.fail(message.ErrIgnored)
		}
	}
	c.drain()
}
