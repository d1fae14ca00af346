package proxy_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

func https(hostname string, cert tls.Certificate, b *table.Backend) table.Listener {
	return table.Listener{Protocol: table.HTTPS, Hostname: hostname, Certificates: []tls.Certificate{cert}, Routes: routes(to(b))}
}

func TestCertificateChangesUnderOpenConnections(t *testing.T) {
	for _, v := range []version{http1, http2} {
		g, b := start(t, proxy.Options{}), named("backend", echoes(t, 1)...)
		first, trustFirst := certificate("example.test")
		second, trustSecond := certificate("example.test")
		other, _ := certificate("other.test")

		g.apply(https("", first, b))
		g.client = g.newClient(v, &tls.Config{RootCAs: trustFirst})
		expect(t, "scheme", g.get("https://example.test/").seen().Header.Get("X-Forwarded-Proto"), "https")

		renewed := https("", other, b)
		renewed.Certificates = append(renewed.Certificates, second)
		g.apply(renewed)
		expect(t, "on the old connection", g.get("https://example.test/").status, http.StatusOK)
		g.client = g.newClient(v, &tls.Config{RootCAs: trustSecond})
		expect(t, "on a new connection", g.get("https://example.test/").status, http.StatusOK)
	}
}

func TestHostOfAnotherListenerIsMisdirected(t *testing.T) {
	g, b := start(t, proxy.Options{}), named("backend", echoes(t, 1)...)
	cert, roots := certificate("*.example.test")
	g.apply(https("*.example.test", cert, b), https("private.example.test", cert, b))
	g.client = g.newClient(http2, &tls.Config{RootCAs: roots, ServerName: "a.example.test"})
	for host, want := range map[string]int{"a.example.test": 200, "B.example.test.": 200, "private.example.test": 421, "other.test": 404} {
		expect(t, host, g.get("https://"+host+"/").status, want)
	}
}

func TestClientValidation(t *testing.T) {
	g := start(t, proxy.Options{})
	cert, roots := certificate("example.test")
	known, clientRoots := certificate("known")
	stranger, _ := certificate("stranger")
	l := https("", cert, named("backend", echoes(t, 1)...))
	admitted := func(certificates ...tls.Certificate) bool {
		g.client = g.newClient(http1, &tls.Config{RootCAs: roots, Certificates: certificates})
		return g.try(request(http.MethodGet, "https://example.test/", nil)).status == http.StatusOK
	}

	l.ClientValidation = &table.ClientValidation{Roots: clientRoots, Optional: true}
	g.apply(l)
	expect(t, "optional, with a stranger's", admitted(stranger), true)

	l.ClientValidation = &table.ClientValidation{Roots: clientRoots}
	g.apply(l)
	expect(t, "the stranger's open connection", g.get("https://example.test/").status, http.StatusMisdirectedRequest)
	expect(t, "a known certificate", admitted(known), true)
	expect(t, "a stranger's", admitted(stranger), false)
	expect(t, "none", admitted(), false)
}

func TestAuthoritiesChangeUnderOpenConnections(t *testing.T) {
	cert, roots := certificate("example.test")
	known, old := certificate("known")
	successor, next := certificate("successor")
	both := old.Clone()
	both.AddCert(successor.Leaf)

	for _, v := range []version{http1, http2} {
		g, l := start(t, proxy.Options{}), https("", cert, named("backend", echoes(t, 1)...))
		g.client = g.newClient(v, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{known}})
		status := func(authorities *x509.CertPool) int {
			l.ClientValidation = &table.ClientValidation{Roots: authorities}
			g.apply(l)
			return g.get("https://example.test/").status
		}
		expect(t, "at first", status(old), http.StatusOK)
		expect(t, "once an authority is added", status(both), http.StatusOK)
		expect(t, "once the client's is removed", status(next), http.StatusMisdirectedRequest)
	}
}

func TestBackendTLS(t *testing.T) {
	cert, roots := certificate("backend.test", "alias.test")
	_, otherRoots := certificate("other")
	endpoint := addressOf(newServer(t, echo("a"), &tls.Config{Certificates: []tls.Certificate{cert}}).Listener)

	for _, v := range []version{http1, http2} {
		g := start(t, proxy.Options{})
		for _, c := range []struct {
			what string
			tls  table.BackendTLS
			ok   bool
		}{
			{"the right name", table.BackendTLS{ServerName: "backend.test", Roots: roots}, true},
			{"a wrong name", table.BackendTLS{ServerName: "other.test", Roots: roots}, false},
			{"wrong roots", table.BackendTLS{ServerName: "backend.test", Roots: x509.NewCertPool()}, false},
			{"an alternative name", table.BackendTLS{ServerName: "other.test", AltNames: []string{"alias.test"}, Roots: roots}, true},
			{"a wrong alternative", table.BackendTLS{ServerName: "backend.test", AltNames: []string{"other.test"}, Roots: roots}, false},
			{"an alternative with wrong roots", table.BackendTLS{AltNames: []string{"alias.test"}, Roots: otherRoots}, false},
		} {
			b := v.spokenBy(named("backend", endpoint))
			b.TLS = &c.tls
			g.serve(to(b))
			expect(t, c.what, g.get("/").seen().Proto == string(v), c.ok)
		}
	}
}
