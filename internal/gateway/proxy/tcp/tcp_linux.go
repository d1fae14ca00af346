package tcp

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// LimitStall has the kernel break a connection whose peer has taken none of the data that waits for it for so long.
// That covers a peer which has vanished, and one which has stopped reading, also while the kernel does the copying.
func LimitStall(conn net.Conn, limit time.Duration) {
	control(conn, func(fd int) {
		_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
	})
}

// Retransmitting reports whether the peer has failed to acknowledge data in time, and has not done so since.
func Retransmitting(conn net.Conn) (retransmitting bool) {
	control(conn, func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		retransmitting = err == nil && info.Retransmits > 0
	})
	return retransmitting
}

func hasUndelivered(conn net.Conn) (undelivered bool) {
	control(conn, func(fd int) {
		queued, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		undelivered = err == nil && queued > 0
	})
	return undelivered
}

func control(conn net.Conn, use func(fd int)) {
	if raw := rawConn(conn); raw != nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) }) // Only a closed connection refuses, and its next use will say so.
	}
}
