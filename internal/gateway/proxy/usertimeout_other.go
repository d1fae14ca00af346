//go:build !linux

package proxy

import (
	"net"
	"time"
)

// limitStall needs Linux's TCP_USER_TIMEOUT.
func limitStall(net.Conn, time.Duration) {}
