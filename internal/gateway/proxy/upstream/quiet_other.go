//go:build !unix

package upstream

import "net"

// quietCheck cannot look at a socket here, so no HTTP/1.1 connection is reused.
func quietCheck(net.Conn) func() bool {
	return func() bool { return false }
}
