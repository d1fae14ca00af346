//go:build unix

package upstream

import (
	"errors"
	"net"
	"syscall"
)

// quietCheck returns a function that reports, without waiting, whether the peer has neither hung up nor sent
// anything. Bytes on an idle connection would be taken for the answer to the next client's request.
func quietCheck(conn net.Conn) func() bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return func() bool { return false }
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return func() bool { return false }
	}
	var (
		quiet  bool
		buffer [1]byte
	)
	// Go's sockets do not block, and a byte that is lost here belongs to a connection that is then closed.
	try := func(fd uintptr) {
		_, err := syscall.Read(int(fd), buffer[:])
		quiet = errors.Is(err, syscall.EAGAIN)
	}
	return func() bool { return raw.Control(try) == nil && quiet }
}
