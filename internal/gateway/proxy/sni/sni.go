// Package sni reads the server name from the start of a TLS connection, without answering.
package sni

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
)

// maxBytes allows for the largest hello that crypto/tls accepts, in records of a sensible size.
const maxBytes = 80 << 10

var errSeen = errors.New("seen enough")

// Read reads a ClientHello from r. It returns the server name, which is empty if the client sent none, and every byte
// that it took from r, for whoever goes on with the handshake.
//
// The parsing is crypto/tls's own, so a connection is routed by the name that a Go server would see.
func Read(r io.Reader) (serverName string, consumed []byte, err error) {
	var recording bytes.Buffer
	var seen bool
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		serverName, seen = hello.ServerName, true
		return nil, errSeen
	}}
	conn := muteConn{reader: io.TeeReader(io.LimitReader(r, maxBytes), &recording)}
	if err := tls.Server(conn, config).HandshakeContext(context.Background()); !seen {
		return "", nil, fmt.Errorf("reading a TLS hello: %w", err)
	}
	return serverName, recording.Bytes(), nil
}

// muteConn keeps the alert of the abandoned handshake from the client. A handshake whose context cannot end only
// reads and writes.
type muteConn struct {
	net.Conn
	reader io.Reader
}

func (c muteConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (muteConn) Write(p []byte) (int, error)  { return len(p), nil }
