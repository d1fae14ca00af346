package proxy

import (
	"bytes"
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
	if spec.ClientCertificate != nil {
		config.Certificates = []tls.Certificate{*spec.ClientCertificate}
	}
	if len(spec.AltNames) > 0 {
		// crypto/tls can only verify the name that it sends, so the whole verification moves here.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verifyAltNames(state.PeerCertificates, spec)
		}
	}
	return config
}

func verifyAltNames(chain []*x509.Certificate, spec *table.BackendTLS) error {
	if len(chain) == 0 {
		return errors.New("the endpoint sent no certificate")
	}
	leaf, intermediates := chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: spec.Roots, Intermediates: intermediates}); err != nil {
		return err
	}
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
	chain := func(t *table.BackendTLS) [][]byte {
		if t.ClientCertificate == nil {
			return nil
		}
		return t.ClientCertificate.Certificate
	}
	return a.ServerName == b.ServerName && slices.Equal(a.AltNames, b.AltNames) && a.Roots.Equal(b.Roots) &&
		slices.EqualFunc(chain(a), chain(b), bytes.Equal)
}
