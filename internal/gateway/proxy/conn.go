package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/tcp"
)

// stallChecks is how often, within the stall timeout, a write that waits is tried again.
const stallChecks = 4

// clientConn is an admitted connection. It counts against the limits, and keeps Run waiting, until it is closed.
type clientConn struct {
	net.Conn    // the direct way to tcp
	tcp         *net.TCPConn
	socket      *socket
	stopClosing func() bool
	closed      atomic.Bool

	// peer is the client, also if a PROXY protocol header names it.
	peer   netip.AddrPort
	peerIP string
	origin origin

	// pending has been read to find out what the connection is for, and is read again.
	pending    []byte
	serverName string
	// termination is that of the listener that did the handshake. It and secured are nil on a connection in the clear.
	termination *termination
	secured     *tls.Conn
	// verifiedBy are the last authorities, other than the handshake's, that the client's certificate has satisfied.
	verifiedBy atomic.Pointer[x509.CertPool]
	// stallTimeout bounds a write that makes no progress, unless it is zero.
	stallTimeout time.Duration
}

// admit returns nil, having closed the connection, if it is one too many.
func (s *socket) admit(accepted *net.TCPConn) *clientConn {
	p, peer := s.proxy, addrPort(accepted.RemoteAddr())
	if !p.admit(&p.connections, peer.Addr()) {
		accepted.Close()
		return nil
	}
	p.traffic.Add(1)
	s.open.Add(1)
	return &clientConn{
		Conn:        tcp.Direct(accepted),
		tcp:         accepted,
		socket:      s,
		stopClosing: context.AfterFunc(p.ctx, func() { tcp.Reset(accepted) }),
		peer:        peer,
		peerIP:      peer.Addr().String(),
	}
}

func addrPort(address net.Addr) netip.AddrPort {
	typed, _ := address.(*net.TCPAddr) // A nil one gives the zero address.
	return netip.AddrPortFrom(typed.AddrPort().Addr().Unmap().WithZone(""), typed.AddrPort().Port())
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.pending)
	if c.pending = c.pending[n:]; len(c.pending) == 0 {
		c.pending = nil
	}
	return n, nil
}

// unread puts back what has been read.
func (c *clientConn) unread(p []byte) { c.pending = append(p, c.pending...) }

// limitWrites must be called while nothing else uses the connection. Zero lifts the limit.
func (c *clientConn) limitWrites(stallTimeout time.Duration) {
	var deadline time.Time
	if c.stallTimeout = stallTimeout; stallTimeout > 0 {
		deadline = time.Now() // Write sets the next.
	}
	_ = c.tcp.SetWriteDeadline(deadline) // Only a closed connection refuses.
}

// Write judges a stall by the bytes that the kernel takes. Waiting for the socket to be writable would not do: that
// needs a third of its buffer to be free, which takes a slow but steady client minutes.
func (c *clientConn) Write(p []byte) (written int, err error) {
	for fruitless := 0; ; fruitless++ {
		n, err := c.Conn.Write(p[written:])
		if written += n; n > 0 {
			fruitless = 0
		}
		if c.stallTimeout == 0 || !errors.Is(err, os.ErrDeadlineExceeded) || fruitless == stallChecks {
			return written, err
		}
		if err := c.tcp.SetWriteDeadline(time.Now().Add(c.stallTimeout / stallChecks)); err != nil {
			return written, err
		}
	}
}

// NetConn lets package tcp reach the socket.
func (c *clientConn) NetConn() net.Conn { return c.tcp }

func (c *clientConn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *clientConn) Close() error {
	err := c.tcp.Close()
	if p := c.socket.proxy; !c.closed.Swap(true) {
		c.stopClosing()
		p.connections.release(clientOf(c.peer.Addr()))
		c.socket.open.Done()
		p.traffic.Done()
	}
	return err
}
