package tcp

import (
	"net"
	"syscall"
)

// Reuse guards a connection that has been idle. Its peer may have hung up meanwhile, or sent bytes that would be taken
// for the answer to the next question.
type Reuse struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) (done bool)

	send        func() (await bool)
	tried, sent bool
}

// NewReuse returns the guard of a connection.
func NewReuse(conn net.Conn) *Reuse {
	r := &Reuse{raw: rawConn(conn)}
	r.attempt = func(fd uintptr) bool {
		if r.tried {
			return true
		}
		r.tried, r.sent = true, isQuiet(fd)
		return !r.sent || !r.send()
	}
	return r
}

// Send calls send if the peer has neither hung up nor sent anything, and reports whether it did. If send asks for it,
// Send then waits until there is something to read.
//
// The check costs nothing. It takes the place of the read with which Go begins every wait, and which would be in vain
// right after sending.
func (r *Reuse) Send(send func() (await bool)) bool {
	r.send, r.tried, r.sent = send, false, false
	if r.raw != nil {
		_ = r.raw.Read(r.attempt) // It fails on a closed connection, as the next read will.
	}
	return r.sent
}
