package proxy

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// clientConn is an admitted connection. It counts against the limits, and keeps Run waiting, until it is closed.
type clientConn struct {
	net.Conn // hides the methods of tcp that would bypass Read and Write
	tcp      *net.TCPConn
	peer     netip.AddrPort
	peerIP   string
	release  func()

	// pending was read to find the server name, and is read again by the handshake.
	pending    []byte
	serverName string
	// termination is that of the listener that did the handshake, or nil on a connection in the clear.
	termination *termination
	// verifiedBy are the last authorities, other than the handshake's, that the client's certificate has satisfied.
	verifiedBy atomic.Pointer[x509.CertPool]
	// stallTimeout bounds each write, unless it is zero. It is changed only while nothing else uses the connection.
	stallTimeout time.Duration
}

// admit returns nil, having closed the connection, if it is one too many.
func (s *socket) admit(tcp *net.TCPConn) *clientConn {
	p := s.proxy
	remote, _ := tcp.RemoteAddr().(*net.TCPAddr) // A nil one gives the zero address.
	address := remote.AddrPort().Addr().Unmap().WithZone("")
	if !p.admit(&p.connections, address) {
		tcp.Close()
		return nil
	}
	p.traffic.begin() // It cannot refuse, as the socket is a task.
	s.open.Add(1)
	stopClosing := context.AfterFunc(p.ctx, func() { tcp.Close() })
	return &clientConn{
		Conn:   tcp,
		tcp:    tcp,
		peer:   netip.AddrPortFrom(address, remote.AddrPort().Port()),
		peerIP: address.String(),
		release: sync.OnceFunc(func() {
			stopClosing()
			p.connections.release(clientOf(address))
			s.open.Done()
			p.traffic.end()
		}),
	}
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.pending) == 0 {
		return c.tcp.Read(p)
	}
	n := copy(p, c.pending)
	if c.pending = c.pending[n:]; len(c.pending) == 0 {
		c.pending = nil
	}
	return n, nil
}

func (c *clientConn) Write(p []byte) (int, error) {
	if c.stallTimeout > 0 {
		if err := c.tcp.SetWriteDeadline(time.Now().Add(c.stallTimeout)); err != nil {
			return 0, err
		}
	}
	return c.tcp.Write(p)
}

func (c *clientConn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *clientConn) Close() error {
	defer c.release()
	return c.tcp.Close()
}
