package fleet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// acceptRetry is the wait after an error such as a lack of file descriptors.
const acceptRetry = 50 * time.Millisecond

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A stack stands for one node's TCP stack. It owns the sockets of the kubelet and the
// pods, because those of a node that is off or isolated must outlast their programs:
// the kernel answers for a closed socket, and only an open one can be silent.
type stack struct {
	controlPlane bool

	mu                    sync.Mutex
	off, isolated, closed bool
	ports                 map[netip.AddrPort]*tcpPort
	conns                 map[*net.TCPConn]peer
	// uplink is the fate of the pods' packets to the API server.
	uplink fate
	// unrouted has the effect of isolated, but outlasts a heal.
	unrouted bool
	// lost are the pods' addresses from before a reboot. Nothing answers for them.
	lost sets.Set[netip.Addr]
	// refusing are the addresses whose programs seem to have closed their listeners.
	refusing sets.Set[netip.Addr]
	// frozen are the connections that were open when the power went off.
	frozen []*os.File

	accepting sync.WaitGroup
}

// A tcpPort is an address on which something listens, or once did.
type tcpPort struct {
	addr netip.AddrPort
	// handle takes each new connection. It is nil while no program listens.
	handle   func(net.Conn)
	listener *net.TCPListener // nil while the port refuses
}

func newStack(controlPlane bool) *stack {
	return &stack{
		controlPlane: controlPlane,
		ports:        map[netip.AddrPort]*tcpPort{}, conns: map[*net.TCPConn]peer{},
		lost: sets.New[netip.Addr](), refusing: sets.New[netip.Addr](),
	}
}

// bind has handle called for each connection to addr, until unbind.
func (s *stack) bind(addr netip.AddrPort, handle func(net.Conn)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ports[addr] == nil {
		s.ports[addr] = &tcpPort{addr: addr}
	}
	p := s.ports[addr]
	if p.handle != nil {
		return &net.OpError{Op: "listen", Net: "tcp", Addr: net.TCPAddrFromAddrPort(addr), Err: syscall.EADDRINUSE}
	}
	p.handle = handle
	err := s.syncPort(p)
	if err != nil {
		p.handle = nil
	}
	return err
}

func (s *stack) unbind(addr netip.AddrPort) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.ports[addr]
	if p == nil {
		return nil
	}
	p.handle = nil
	return s.syncPort(p)
}

func (s *stack) setRefusing(ip netip.Addr, refuse bool) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if refuse {
		s.refusing.Insert(ip)
	} else {
		s.refusing.Delete(ip)
	}
	for addr, p := range s.ports {
		if addr.Addr() == ip {
			err = errors.Join(err, s.syncPort(p))
		}
	}
	return err
}

// listens needs the lock.
func (s *stack) listens(p *tcpPort) bool { return p.handle != nil && !s.refusing.Has(p.addr.Addr()) }

// lose keeps an address of a node that is off silent for good.
func (s *stack) lose(ip netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost.Insert(ip)
}

// forget closes the ports of an address that the node no longer has, unless it is lost.
func (s *stack) forget(ip netip.Addr) (forgotten bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost.Has(ip) {
		return false
	}
	for addr, p := range s.ports {
		if addr.Addr() == ip {
			p.close()
			delete(s.ports, addr)
		}
	}
	return true
}

// find returns the fate of an attempt to connect to addr, and the listener if it is delivered.
func (s *stack) find(addr netip.AddrPort, from peer) (net.Addr, fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p, f := s.ports[addr], s.fate(from); {
	case f != delivered:
		return nil, f
	case s.lost.Has(addr.Addr()):
		return nil, dropped
	case p != nil && s.listens(p) && p.listener != nil:
		return p.listener.Addr(), delivered
	default:
		return nil, refused
	}
}

func (s *stack) setOff(off bool) error { return s.set(&s.off, off) }

func (s *stack) setIsolated(isolated bool) error { return s.set(&s.isolated, isolated) }

// close returns when every socket is closed for good.
func (s *stack) close() {
	_ = s.set(&s.closed, true) // Closing does not fail.
	s.accepting.Wait()
}

// set changes one of the stack's states, and brings every socket into line.
func (s *stack) set(state *bool, value bool) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *state == value {
		return nil
	}
	*state = value
	for _, p := range s.ports {
		err = errors.Join(err, s.syncPort(p))
	}
	for conn := range s.conns {
		err = errors.Join(err, s.syncConn(conn))
	}
	if !s.off || s.closed {
		for _, file := range s.frozen {
			file.Close()
		}
		s.frozen = nil
	}
	return err
}

func (s *stack) filter(ip netip.Addr) filter {
	switch {
	case s.off || s.lost.Has(ip):
		return passNone
	case s.isolated || s.unrouted:
		return passClients
	default:
		return passAll
	}
}

func (s *stack) syncPort(p *tcpPort) error {
	open, f := s.listens(p), s.filter(p.addr.Addr())
	switch {
	case f == passAll, p.addr.Addr().IsMulticast(): // Only DialContext finds the latter.
	case !canFilter:
		open = false
	case !open:
		open, f = true, passNone
	}
	switch {
	case !open || s.closed:
		p.close()
		return nil
	case p.listener != nil:
		return attach(p.listener, f)
	default:
		return s.open(p, f)
	}
}

func (s *stack) open(p *tcpPort, f filter) error {
	addr := p.addr
	if addr.Addr().IsMulticast() {
		addr = netip.AddrPortFrom(localhost, 0)
	}
	config := net.ListenConfig{
		Control:   func(_, _ string, socket syscall.RawConn) error { return f.attach(socket) },
		KeepAlive: -1, // A dead node sends none.
	}
	config.SetMultipathTCP(false) // Such sockets take no filter.
	listener, err := config.Listen(context.Background(), "tcp4", addr.String())
	if err != nil {
		return err
	}
	tcp := listener.(*net.TCPListener)
	p.listener = tcp
	s.accepting.Go(func() { s.accept(p, tcp) })
	return nil
}

func (p *tcpPort) close() {
	if p.listener == nil {
		return
	}
	// A process that is being started has a copy of the socket until its exec. The
	// shutdown ends the listening for that copy too.
	if socket, err := p.listener.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_RD) })
	}
	p.listener.Close()
	p.listener = nil
}

func (s *stack) accept(p *tcpPort, listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) || errors.Is(err, syscall.EINVAL) { // The latter after the shutdown.
			return
		}
		if err != nil {
			time.Sleep(acceptRetry)
			continue
		}
		s.mu.Lock()
		handle := p.handle
		s.mu.Unlock()
		switch tracked, err := s.track(conn, anyCaller); {
		case err != nil:
		case handle == nil:
			tracked.Close()
		default:
			handle(tracked)
		}
	}
}

func (s *stack) syncConn(conn *net.TCPConn) error {
	switch other := s.conns[conn]; {
	case s.off, s.closed:
	case other == anyCaller:
		return attach(conn, s.filter(netip.Addr{})) // No connection outlasts a reboot.
	case s.fate(other) == delivered:
		return attach(conn, passAll)
	case s.fate(other) == dropped && canFilter:
		// A filter drops only what comes in. But TCP sends no more once an acknowledgement is overdue.
		return attach(conn, passNone)
	}
	delete(s.conns, conn)
	defer conn.Close()
	if !s.off || s.closed {
		return nil
	}
	// The copy keeps the peer from hearing of the close. It gets a reset when the
	// node is back.
	file, err := conn.File()
	if err != nil {
		return err
	}
	s.frozen = append(s.frozen, file)
	return errors.Join(attach(conn, passNone), conn.SetLinger(0), conn.SetKeepAlive(false))
}

func attach(socket syscall.Conn, f filter) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return f.attach(raw)
}

// A trackedConn leaves its stack when it is closed.
type trackedConn struct {
	*net.TCPConn
	stack *stack
}

func (c trackedConn) Close() error {
	c.stack.mu.Lock()
	defer c.stack.mu.Unlock()
	delete(c.stack.conns, c.TCPConn)
	return c.TCPConn.Close()
}
