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
