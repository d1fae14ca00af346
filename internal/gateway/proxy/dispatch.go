package proxy

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/h2"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/sni"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// http2Start begins the preface of HTTP/2. No request of HTTP/1.1 may begin so.
const http2Start = "PRI "

// dispatch finds out what a new connection is for, and serves it. It owns the connection.
func (c *clientConn) dispatch() {
	defer func() {
		if value := recover(); value != nil {
			c.Close()
			panic(value)
		}
	}()
	p := c.socket.proxy
	c.allowHeaderTimeout()
	if p.proxySenders.contains(c.peer.Addr()) {
		switch err := c.readProxyHeader(); {
		case errors.Is(err, errTooManyConnections):
			c.Close() // The slots have counted it.
			return
		case err != nil:
			c.refuse(badProxyHeader, err)
			return
		}
	}

	switch config := c.socket.config.Load(); config.protocol {
	case table.HTTP:
		start := make([]byte, len(http2Start))
		if _, err := io.ReadFull(c, start); err != nil {
			c.Close()
			return
		}
		c.unread(start)
		c.serveHTTP(c, string(start) == http2Start)
	case table.TCP:
		if l := config.listeners.Best(""); l.sources == nil || l.sources.contains(c.peer.Addr()) {
			c.serveStream(l)
		} else {
			c.refuse(notInSourceRanges, errors.New("the client is not in the Service's loadBalancerSourceRanges"))
		}
	default:
		c.dispatchTLS()
	}
}

func (c *clientConn) allowHeaderTimeout() {
	_ = c.tcp.SetDeadline(time.Now().Add(c.socket.proxy.limits.HeaderTimeout)) // Only a closed connection refuses.
}

func (c *clientConn) dispatchTLS() {
	serverName, hello, err := sni.Read(c)
	c.unread(hello)
	c.serverName = match.Hostname(serverName)
	config := c.socket.config.Load()
	l := config.listeners.Best(c.serverName)
	if err == nil && (l == nil || l.protocol == table.TLSPassthrough && l.streams.Best(c.serverName) == nil) {
		l = cmp.Or(config.claimant(&c.origin), l)
	}
	switch {
	case err != nil:
		c.refuse(badHandshake, err)
		return
	case l == nil || !usesTLS(l.protocol):
		c.refuse(badHandshake, errors.New("no listener has the server name"))
		return
	case l.protocol == table.TLSPassthrough:
		c.serveStream(l)
		return
	}

	c.termination, c.secured = l.tls, tls.Server(c, c.socket.handshake)
	// The end of the proxy's context closes the connection.
	switch err := c.secured.Handshake(); { //nolint:noctx // HandshakeContext would start a goroutine to do the same.
	case err != nil:
		c.refuse(badHandshake, err)
	case l.protocol == table.TLSTerminate:
		c.serveStream(l)
	default:
		c.allowHeaderTimeout()
		c.serveHTTP(c.secured, c.secured.ConnectionState().NegotiatedProtocol == "h2")
	}
}

func (c *clientConn) serveHTTP(conn net.Conn, http2 bool) {
	s := c.socket
	c.limitWrites(s.proxy.limits.StallTimeout)
	if http2 {
		h2.Serve(conn, &s.http, c)
	} else {
		h1.Serve(s.proxy.ctx, conn, &s.http, c)
	}
}
