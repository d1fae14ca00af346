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

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/message"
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
	http      message.ServerConfig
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
	closing, askToClose := context.WithCancel(context.Background())
	s := &socket{
		proxy:     p,
		listener:  listener.(*net.TCPListener),
		handshake: newHandshakeConfig(),
		http: message.ServerConfig{
			MaxHeaderBytes: p.limits.MaxHeaderBytes,
			HeaderTimeout:  p.limits.HeaderTimeout,
			StallTimeout:   p.limits.StallTimeout,
			IdleTimeout:    p.limits.IdleTimeout,
			Closing:        closing,
			Go:             p.spawn,
		},
	}
	s.config.Store(config)
	p.traffic.Go(func() { s.run(askToClose) })
	return s, nil
}

// retire frees the port at once. What is open goes on to its end.
func (s *socket) retire() {
	s.retired.Store(true)
	s.listener.Close()
}

// run accepts until the socket is retired, and then asks the HTTP connections to close.
func (s *socket) run(askToClose context.CancelFunc) {
	defer askToClose()
	s.accept()
	defer time.AfterFunc(closeGrace, askToClose).Stop()
	s.open.Wait()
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
				s.proxy.spawn(conn.dispatch)
			}
		}
		failing = err != nil
	}
}
