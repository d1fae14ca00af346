package fleet

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"

	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// newKubeletTLS returns what all of a fleet's kubelets serve with. Any certificate will
// do: the lab's API servers, like most, do not check a kubelet's.
func newKubeletTLS() (*tls.Config, error) {
	pair, err := pki.NewAuthority("kubelet")
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	// A real kubelet asks for a client's certificate too, and does without.
	return &tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequestClientCert}, err
}

// serveKubeletPort speaks TLS on the kubelet's port whenever the machine is on. Unless
// the fleet has an API, it closes a connection at the first byte after the handshake.
func (m *machine) serveKubeletPort() error {
	api, config := m.fleet.opts.API, m.fleet.kubeletTLS
	if api == nil {
		return m.stack.bind(m.addr, func(conn net.Conn) {
			// The stack closes the connection at the latest, which ends this goroutine.
			go func() {
				server := tls.Server(conn, config)
				defer server.Close()
				_, _ = io.CopyN(io.Discard, server, 1)
			}()
		})
	}
	listener, err := m.stack.listen(m.addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: api, TLSConfig: config.Clone()}
	return m.fleet.cluster.Lab().Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		_ = server.ServeTLS(listener, "", "") // It ends with the lab.
	})
}
