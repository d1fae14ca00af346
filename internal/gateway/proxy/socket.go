package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/relay"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/sni"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

const (
	// closeGrace is how long a retired socket still answers on idle connections, asking each client to leave.
	// Hanging up on a busy client at once would cross its next request.
	closeGrace = time.Second
	// acceptPause follows a failure to accept, which is mostly a lack of descriptors.
	acceptPause = 50 * time.Millisecond
)

// socket is one listening address. It stays open for as long as tables have a listener there, whatever else changes.
type socket struct {
	proxy     *Proxy
	listener  *net.TCPListener
	config    atomic.Pointer[portConfig]
	handshake *tls.Config
	toHTTP    *handoff
	retired   atomic.Bool
	open      sync.WaitGroup // client connections
}

func (p *Proxy) listen(address netip.AddrPort, config *portConfig) (*socket, error) {
	name := ":" + strconv.Itoa(int(address.Port()))
	if address.Addr().IsValid() {
		name = address.String()
	}
	listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", name)
	if err != nil {
		return nil, err
	}
	s := &socket{
		proxy:     p,
		listener:  listener.(*net.TCPListener),
		handshake: newHandshakeConfig(),
		toHTTP:    newHandoff(listener.Addr()),
	}
	s.config.Store(config)
	p.traffic.spawn(s.run)
	return s, nil
}

// retire frees the port at once. What is open goes on to its end.
func (s *socket) retire() {
	s.retired.Store(true)
	s.listener.Close()
}

func (s *socket) run() {
	p, server := s.proxy, s.newServer()
	p.traffic.spawn(func() { _ = server.Serve(s.toHTTP) }) // It ends only when it is shut down.
	s.accept()

	grace, cancel := context.WithTimeout(p.ctx, closeGrace)
	defer cancel()
	p.traffic.spawn(func() {
		s.open.Wait()
		cancel()
	})
	<-grace.Done()
	if err := server.Shutdown(p.ctx); err != nil {
		server.Close()
	}
}

func (s *socket) accept() {
	failing := false
	for {
		tcp, err := s.listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			if !failing {
				s.proxy.log.Error(err, "Cannot accept connections", "address", s.listener.Addr().String())
			}
			time.Sleep(acceptPause)
		default:
			if conn := s.admit(tcp); conn != nil {
				s.proxy.traffic.spawn(func() { s.dispatch(conn) })
			}
		}
		failing = err != nil
	}
}

func (s *socket) dispatch(conn *clientConn) {
	switch config := s.config.Load(); config.protocol {
	case table.HTTP:
		conn.stallTimeout = s.proxy.limits.StallTimeout
		s.toHTTP.give(conn)
	case table.TCP:
		defer conn.Close()
		s.proxy.serveStream(config.listeners.Best(""), "", conn, relay.End{Conn: conn.tcp})
	default:
		s.dispatchTLS(conn)
	}
}

func (s *socket) dispatchTLS(conn *clientConn) {
	p := s.proxy
	tooSlow := time.AfterFunc(p.limits.HeaderTimeout, func() { conn.tcp.Close() })
	defer tooSlow.Stop()
	refuse := func() {
		p.metrics.badHandshakes.Add(1)
		conn.Close()
	}

	serverName, hello, err := sni.Read(conn.tcp)
	serverName = match.Hostname(serverName)
	l := s.config.Load().listeners.Best(serverName)
	if err != nil || l == nil || !usesTLS(l.protocol) {
		refuse()
		return
	}
	if l.protocol == table.TLSPassthrough {
		tooSlow.Stop()
		defer conn.Close()
		p.serveStream(l, serverName, conn, relay.End{Conn: conn.tcp, Pending: hello})
		return
	}

	conn.pending, conn.serverName, conn.termination = hello, serverName, l.tls
	secured := tls.Server(conn, s.handshake)
	if err := secured.HandshakeContext(p.ctx); err != nil || !tooSlow.Stop() {
		refuse()
		return
	}
	if l.protocol == table.TLSTerminate {
		defer secured.Close()
		p.serveStream(l, serverName, conn, relay.End{Conn: secured})
		return
	}
	conn.stallTimeout = p.limits.StallTimeout
	s.toHTTP.give(secured)
}
