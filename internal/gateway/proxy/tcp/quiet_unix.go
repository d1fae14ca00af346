//go:build unix

package tcp

import (
	"errors"
	"syscall"
)

// isQuiet does not block, as Go's sockets never do. A byte that is lost here belongs to a connection that is then closed.
func isQuiet(fd uintptr) bool {
	var one [1]byte
	_, err := syscall.Read(int(fd), one[:])
	return errors.Is(err, syscall.EAGAIN)
}
