package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// termination is how a listener ends TLS.
type termination struct {
	config     *tls.Config
	validation *table.ClientValidation
}

func newTermination(spec *table.Listener) *termination {
	config := &tls.Config{Certificates: spec.Certificates, MinVersion: tls.VersionTLS12}
	if spec.Protocol == table.HTTPS {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	t := &termination{config: config, validation: spec.ClientValidation}
	switch {
	case t.verifiesClients():
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, t.validation.Roots
		if config.ClientCAs == nil {
			config.ClientCAs = x509.NewCertPool() // Nil would admit whomever a public authority has certified.
		}
		// The listeners of a socket share their ticket keys, and one must not vouch for a client to another.
		config.SessionTicketsDisabled = true
	case t.validation != nil:
		config.ClientAuth = tls.RequestClientCert
	}
	return t
}

func (t *termination) verifiesClients() bool {
	return t.validation != nil && !t.validation.Optional
}

// validatesAs reports whether every client that t accepts is acceptable to v.
func (t *termination) validatesAs(v *table.ClientValidation) bool {
	return v == nil || v == t.validation || v.Optional || t.verifiesClients() && t.validation.Roots.Equal(v.Roots)
}

// satisfies reports whether a connection's client is acceptable to v, which may be newer than the handshake.
func (c *clientConn) satisfies(v *table.ClientValidation) bool {
	switch {
	case c.termination.validatesAs(v):
		return true
	case v.Roots == nil:
		return false
	case c.verifiedBy.Load() == v.Roots:
		return true
	case verifyChain(c.secured.ConnectionState().PeerCertificates, v.Roots, x509.ExtKeyUsageClientAuth) != nil:
		return false
	}
	c.verifiedBy.Store(v.Roots)
	return true
}

// newHandshakeConfig returns the config that all of a socket's handshakes begin with. It holds the keys of session
// tickets, which so outlive a table.
func newHandshakeConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return hello.Conn.(*clientConn).termination.config, nil
	}}
}

func backendTLSConfig(spec *table.BackendTLS) *tls.Config {
	if spec == nil {
		return nil
	}
	config := &tls.Config{ServerName: spec.ServerName, RootCAs: spec.Roots, MinVersion: tls.VersionTLS12}
	if len(spec.AltNames) > 0 {
		// crypto/tls can only verify the name that it sends, so the whole verification moves here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyAltNames(state.PeerCertificates, spec)
		}
	}
	return config
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return errors.New("the peer sent no certificate")
	}
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{usage}})
	return err
}

func verifyAltNames(chain []*x509.Certificate, spec *table.BackendTLS) error {
	if err := verifyChain(chain, spec.Roots, x509.ExtKeyUsageServerAuth); err != nil {
		return err
	}
	leaf := chain[0]
	for _, name := range spec.AltNames {
		isName := func(uri *url.URL) bool { return uri.String() == name }
		if leaf.VerifyHostname(name) == nil || slices.ContainsFunc(leaf.URIs, isName) {
			return nil
		}
	}
	return fmt.Errorf("the endpoint's certificate is for none of %q", spec.AltNames)
}

func sameBackendTLS(a, b *table.BackendTLS) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.ServerName == b.ServerName && slices.Equal(a.AltNames, b.AltNames) && a.Roots.Equal(b.Roots)
}
