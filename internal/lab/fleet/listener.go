package fleet

import (
	"net"
	"net/netip"
	"sync"
)

// A listener is a program's hold on a port of its node's stack.
type listener struct {
	addr   netip.AddrPort
	conns  chan net.Conn
	closed chan struct{}
	close  func() error
}

func (s *stack) listen(addr netip.AddrPort) (net.Listener, error) {
	l := &listener{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceValue(func() error {
		close(l.closed)
		return s.unbind(addr)
	})
	if err := s.bind(addr, l.offer); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *listener) offer(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		conn.Close()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error { return l.close() }

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }
