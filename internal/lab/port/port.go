// Package port reserves loopback ports for servers that bind them later, or
// more than once.
package port

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// Ports come from below the ephemeral ranges of Linux and macOS, so the kernel
// never gives a reserved one to an outgoing connection or a listener on port 0.
const (
	first = 20000
	// Count is the number of ports. They are consecutive.
	Count = 12000
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A Reservation keeps every other lab on the machine off one TCP port.
//
// The lock is the UDP port of the same number, from which nothing is ever
// read: it leaves the TCP port free, and the kernel releases it however the
// holder dies.
type Reservation struct {
	lock *net.UDPConn
	addr netip.AddrPort
}

// Reserve finds a free port and holds it until Release.
func Reserve() (*Reservation, error) {
	var err error
	start := rand.N(Count)
	for i := range Count {
		var r *Reservation
		if r, err = reserve(uint16(first + (start+i)%Count)); err == nil {
			return r, nil
		}
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

func reserve(number uint16) (*Reservation, error) {
	addr := netip.AddrPortFrom(loopback, number)
	lock, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, err
	}
	r := &Reservation{lock: lock, addr: addr}
	// Programs other than labs know nothing of the lock.
	if err := probe(addr); err != nil {
		r.Release()
		return nil, err
	}
	return r, nil
}

// probe binds without listening. A process that is being started at this moment
// keeps a copy of the socket until its exec, and a listening one would make the
// port's real owner fail to bind.
func probe(addr netip.AddrPort) error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	syscall.CloseOnExec(fd)
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())})
}

// Addr returns the reserved address.
func (r *Reservation) Addr() netip.AddrPort { return r.addr }

// Listen binds the reserved TCP port.
func (r *Reservation) Listen() (*net.TCPListener, error) {
	return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(r.addr))
}

// Release lets other labs have the port.
func (r *Reservation) Release() { r.lock.Close() }
