// Package tcp does to a connection what package net has no method for. Its functions look beneath TLS.
package tcp

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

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

// Discard reads what the peer still sends, until it closes or the time is up.
func Discard(conn net.Conn, limit time.Duration) {
	if conn = Beneath(conn); conn.SetReadDeadline(time.Now().Add(limit)) == nil {
		_, _ = io.Copy(io.Discard, struct{ io.Reader }{conn}) // However it ends, the caller closes.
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
