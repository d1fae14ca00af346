package proxy_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func stream(b *table.Backend, hostnames ...string) *table.StreamRoute {
	return &table.StreamRoute{Name: b.ID.Name, Hostnames: hostnames, Backends: to(b).Backends}
}

func TestTCPAnswersAfterAHalfClose(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serveTCP(named("backend", freeAddress(t), tcpServer(t, func(conn *net.TCPConn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})))
	total := 0
	for _, size := range []int{1, 8 << 20} {
		sent, conn := make([]byte, size), g.dial()
		kubetest.Must(rand.Read(sent))
		kubetest.Must(conn.Write(sent))
		expect(t, "half-close", conn.CloseWrite(), nil)
		expect(t, "the same bytes came back", bytes.Equal(kubetest.Must(io.ReadAll(conn)), sent), true)
		total += size
	}
	g.awaitMetric(2, "streams_total", "stream", "backend")
	g.awaitMetric(float64(total), "bytes_total", "sent")
	g.awaitMetric(float64(total), "bytes_total", "received")
}

func TestStreamWithNowhereToGoIsClosed(t *testing.T) {
	g := start(t, proxy.Options{})
	for reason, b := range map[string]*table.Backend{"invalid_backend": nil, "no_endpoint": named("empty"), "unreachable": named("dead", freeAddress(t))} {
		g.serveTCP(b)
		expect(t, reason, awaitHangUp(t, g.dial()), "")
		g.awaitMetric(1, "failures_total", reason)
	}
}

func TestOnePortPassesThroughAndTerminates(t *testing.T) {
	cert, roots := certificate("*.tenants.test", "web.test", "tcp.test")
	clientCert, clientRoots := certificate("kubelet")
	tenant := func(name string) *table.Backend {
		return named(name, addressOf(newServer(t, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, name, " saw ", r.TLS.PeerCertificates[0].DNSNames[0])
		}, &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clientRoots}).Listener))
	}
	g := start(t, proxy.Options{})
	g.apply(
		table.Listener{Protocol: table.TLSPassthrough, Hostname: "*.tenants.test", Streams: []*table.StreamRoute{
			stream(tenant("rest"), "*.tenants.test"), stream(tenant("a"), "a.tenants.test"), stream(tenant("younger"), "a.tenants.test"),
		}},
		https("web.test", cert, named("web", server(t, echo("web")))),
		table.Listener{Protocol: table.TLSTerminate, Hostname: "tcp.test", Certificates: []tls.Certificate{cert}, Streams: []*table.StreamRoute{
			stream(named("tcpEcho", tcpServer(t, tcpEcho))),
		}},
	)

	g.client = g.newClient(http2, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{clientCert}})
	expect(t, "by name", g.get("https://a.tenants.test/").body, "a saw kubelet")
	expect(t, "by wildcard", g.get("https://b.tenants.test/").body, "rest saw kubelet")
	expect(t, "HTTPS", g.get("https://web.test/").seen().Name, "web")
	ping(t, tls.Client(g.dial(), &tls.Config{RootCAs: roots, ServerName: "tcp.test"}))

	if err := tls.Client(g.dial(), &tls.Config{ServerName: "unknown.test", InsecureSkipVerify: true}).HandshakeContext(t.Context()); err == nil {
		t.Error("an unknown name was served")
	}
	expect(t, "plain HTTP is answered", g.raw("GET / HTTP/1.1\r\nHost: web.test\r\n\r\n").err == nil, false)
	g.awaitMetric(2, "refused_connections_total", "tls_handshake")
}
