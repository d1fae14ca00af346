package fleet

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// A kubeletPort stands for the port on which a kubelet serves its API. Unless given
// an API, it accepts connections and closes them, which shows a node to be alive.
type kubeletPort struct {
	// addr stays reserved while the port is closed, so that nothing else answers
	// for a dead node.
	addr netip.AddrPort
	// serve returns once its listener is closed.
	serve func(net.Listener)

	mu        sync.Mutex
	listener  net.Listener // nil while closed
	retired   bool
	accepting sync.WaitGroup
}

func (p *kubeletPort) open() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil || p.retired {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", p.addr.String())
	if err != nil {
		return err
	}
	p.listener = listener
	p.accepting.Go(func() { p.serve(listener) })
	return nil
}

func (p *kubeletPort) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil {
		p.listener.Close()
		p.listener = nil
		p.accepting.Wait()
	}
}

// retire closes the port for good.
func (p *kubeletPort) retire() {
	p.mu.Lock()
	p.retired = true
	p.mu.Unlock()
	p.close()
}

func hangUp(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		conn.Close()
	}
}

// portServer returns what a kubelet's port does. Any certificate will do: the lab's
// API servers, like most, do not check a kubelet's.
func portServer(api http.Handler) (func(net.Listener), error) {
	if api == nil {
		return hangUp, nil
	}
	pair, err := pki.NewAuthority("kubelet")
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	return func(listener net.Listener) {
		server := &http.Server{Handler: api, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
		defer server.Close()
		_ = server.ServeTLS(listener, "", "")
	}, err
}
