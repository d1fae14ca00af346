package fleet

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

// serveKubeletPort answers on the kubelet's port whenever the machine is on. Unless
// the fleet has an API, it accepts connections and closes them.
func (m *machine) serveKubeletPort() error {
	api := m.fleet.opts.API
	if api == nil {
		return m.stack.bind(m.addr, func(conn net.Conn) { conn.Close() })
	}
	// Any certificate will do: the lab's API servers, like most, do not check a kubelet's.
	pair, err := pki.NewAuthority("kubelet")
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(pair.Cert, pair.Key)
	if err != nil {
		return err
	}
	listener, err := m.stack.listen(m.addr)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: api, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	return m.fleet.cluster.Lab().Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		_ = server.ServeTLS(listener, "", "") // It ends with the lab.
	})
}
