package fleet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// How Linux treats a connection attempt that gets no answer, without its backoff.
const (
	connectRetry   = time.Second
	connectTimeout = 127 * time.Second
)

// A DialFunc fits [net/http.Transport].
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// A peer is the kind of a connection's other end, which decides what a fault does to it.
type peer int

const (
	// anyCaller has opened the connection. Its source address tells its kind.
	anyCaller peer = iota
	workerNode
	controlPlaneNode
	apiServer
)

// A fate is what happens to packets on their way.
type fate int

const (
	delivered fate = iota
	refused
	dropped
)

// DialContext connects to a pod's address or a node's as a client in the cluster
// would, and fits [net/http.Transport]. So it reaches an isolated node, and times out
// on a dead one. An address that is not the fleet's is refused without a packet.
func (f *Fleet) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	// A stack that never has a fault need not keep its connections.
	conn, _, err := f.network.dial(ctx, new(stack), network, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// dial implements [Container.Dial].
func (m *machine) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, to, err := m.fleet.network.dial(ctx, m.stack, network, address)
	if err != nil {
		return nil, err
	}
	return m.stack.track(conn, to)
}

// dialAPI implements [Container.DialAPI].
func (m *machine) dialAPI(ctx context.Context, network, _ string) (net.Conn, error) {
	if err := connect(ctx, func() fate { return m.stack.fateTo(apiServer) }); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", m.fleet.uplink.target)
	if err != nil {
		return nil, err
	}
	return m.stack.track(conn.(*net.TCPConn), apiServer)
}

func (n *network) dial(ctx context.Context, from *stack, network, address string) (_ *net.TCPConn, to peer, _ error) {
	addr, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, to, fmt.Errorf("dial %s: %w", address, err)
	}
	var listener net.Addr
	err = connect(ctx, func() (f fate) {
		owner := n.owner(addr)
		if owner == nil {
			return refused
		}
		to = owner.kind()
		if f = from.fateTo(to); f == delivered {
			listener, f = owner.find(addr, from.kind())
		}
		return f
	})
	if err != nil {
		return nil, to, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(addr), Err: err}
	}
	var dialer net.Dialer
	if canFilter && from.kind() == workerNode {
		dialer.LocalAddr, dialer.Control = &net.TCPAddr{IP: clientIP.AsSlice()}, shareLocalPorts
	}
	conn, err := dialer.DialContext(ctx, "tcp", listener.String())
	if err != nil {
		return nil, to, err
	}
	return conn.(*net.TCPConn), to, nil
}

// connect repeats an attempt while it is dropped.
func connect(ctx context.Context, attempt func() fate) error {
	for start := time.Now(); time.Since(start) < connectTimeout; {
		switch f := attempt(); {
		case f == delivered:
			return nil
		case f == refused:
			return os.NewSyscallError("connect", syscall.ECONNREFUSED)
		case !lab.Sleep(ctx, connectRetry):
			return ctx.Err()
		}
	}
	return os.NewSyscallError("connect", syscall.ETIMEDOUT)
}

func (s *stack) kind() peer {
	if s.controlPlane {
		return controlPlaneNode
	}
	return workerNode
}

func (s *stack) fateTo(p peer) fate {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fate(p)
}

// fate is that of packets between this node and a peer. It needs the lock.
func (s *stack) fate(p peer) fate {
	switch {
	case s.closed:
		return refused
	case s.off, p == controlPlaneNode && (s.isolated || s.unrouted):
		return dropped
	case p == apiServer:
		return s.uplink
	default:
		return delivered
	}
}

// setUplink decides the fate of the pods' packets to the API server.
func (s *stack) setUplink(f fate) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uplink = f
	for conn := range s.conns {
		err = errors.Join(err, s.syncConn(conn))
	}
	return err
}

// track makes a connection subject to the node's faults.
func (s *stack) track(conn *net.TCPConn, to peer) (net.Conn, error) {
	s.mu.Lock()
	s.conns[conn] = to
	err := s.syncConn(conn)
	s.mu.Unlock()
	tracked := trackedConn{conn, s}
	if err != nil {
		tracked.Close()
		return nil, err
	}
	return tracked, nil
}
