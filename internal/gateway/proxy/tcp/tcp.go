// Package tcp does to a connection what package net has no method for. Its functions look beneath TLS.
package tcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"
)

const deliveryCheck = 100 * time.Millisecond

// Beneath returns the connection that all others wrap.
func Beneath(conn net.Conn) net.Conn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			return conn
		}
		conn = wrapper.NetConn()
	}
}

// Plain returns the socket of a connection that leaves its bytes as they are, or else nil.
func Plain(conn net.Conn) *net.TCPConn {
	if _, secured := conn.(*tls.Conn); secured {
		return nil
	}
	socket, _ := Beneath(conn).(*net.TCPConn)
	return socket
}

// Abort closes a connection without a TLS alert, and so never waits for the peer.
func Abort(conn net.Conn) { Beneath(conn).Close() }

// Reset closes a connection so that the peer gets an error rather than the end of the stream.
func Reset(conn net.Conn) {
	if tcp, ok := Beneath(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // Only a closed connection refuses.
	}
	Abort(conn)
}

// CloseWrite tells the peer that no more will come.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Discard reads what the peer still sends, until it closes or the time is up. It reports which.
func Discard(conn net.Conn, limit time.Duration) (closed bool) {
	conn = Beneath(conn)
	_ = conn.SetReadDeadline(time.Now().Add(limit)) // Only a closed connection refuses, as the read then will.
	_, err := io.Copy(io.Discard, struct{ io.Reader }{conn})
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// AwaitDelivery discards until the peer has all that was written, has closed, or the time is up. If the connection were
// closed before, the peer's next word would reset it, and the rest be lost.
func AwaitDelivery(conn net.Conn, limit time.Duration) {
	for began := time.Now(); hasUndelivered(conn) && time.Since(began) < limit; {
		if Discard(conn, deliveryCheck) {
			return
		}
	}
}

// rawConn returns nil for what is no socket, or has been closed.
func rawConn(conn net.Conn) syscall.RawConn {
	socket, ok := Beneath(conn).(syscall.Conn)
	if !ok {
		return nil
	}
	raw, _ := socket.SyscallConn()
	return raw
}
