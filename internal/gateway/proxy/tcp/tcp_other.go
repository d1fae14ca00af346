//go:build !linux

package tcp

import (
	"net"
	"time"
)

// LimitStall needs Linux's TCP_USER_TIMEOUT.
func LimitStall(net.Conn, time.Duration) {}

// Retransmitting needs Linux's TCP_INFO.
func Retransmitting(net.Conn) bool { return false }

// Direct has a shorter way only on Linux.
func Direct(conn net.Conn) net.Conn { return conn }

// isQuiet does not look at a socket here, so no connection is reused.
func isQuiet(uintptr) bool { return false }

func hasUndelivered(net.Conn) bool { return false }
