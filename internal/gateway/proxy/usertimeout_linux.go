package proxy

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// limitStall has the kernel break a connection whose peer has taken none of the data that waits for it for so long.
// That covers a peer which has vanished, and one which has stopped reading, also while the kernel does the copying.
func limitStall(conn net.Conn, limit time.Duration) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	// Only a closed connection refuses, and its next use will say so.
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds()))
		})
	}
}
