package proxy_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

const plainRequest = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func proxyHeader(version byte, source, destination string, tlvs ...proxyproto.TLV) string {
	address := func(text string) net.Addr { return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(text)) }
	header := proxyproto.HeaderProxyFromAddrs(version, address(source), address(destination))
	_ = header.SetTLVs(tlvs)
	return string(kubetest.Must(header.Format()))
}

func from(source string) string { return proxyHeader(2, source+":1000", "198.51.100.1:443") }

// describe reads a connection's PROXY protocol header.
func describe(from *bufio.Reader) string {
	header, err := proxyproto.Read(from)
	if err != nil {
		return err.Error()
	}
	tlvs, _ := header.TLVs()
	return fmt.Sprint("v", header.Version, " ", header.SourceAddr, " ", header.DestinationAddr, " ", tlvs)
}

func TestProxyProtocolIsBelievedOnlyFromItsSenders(t *testing.T) {
	g := between(t, http1, http1, proxy.Options{ProxyProtocolFrom: loopback}, echo("a"))
	for header, client := range map[string]string{
		proxyHeader(1, "192.0.2.1:1000", "198.51.100.1:443"):           "192.0.2.1",
		proxyHeader(2, "[2001:db8::1]:1000", "[2001:db8::2]:443"):      "2001:db8::1",
		proxyHeader(2, "[::ffff:192.0.2.2]:1000", "[2001:db8::2]:443"): "192.0.2.2",
		"PROXY UNKNOWN\r\n": "127.0.0.1",
	} {
		expect(t, "client", g.raw(header+plainRequest).seen().Header.Get("X-Forwarded-For"), client)
	}
	expect(t, "a request without a header is answered", g.raw(plainRequest).err == nil, false)
	g.awaitMetric(1, "refused_connections_total", "proxy_protocol")
	expect(t, "status after a second header", g.raw(from("127.0.0.2")+proxyHeader(1, "192.0.2.1:1", "192.0.2.2:1")+plainRequest).status, 400)

	g = between(t, http1, http1, proxy.Options{TrustedProxies: loopback}, echo("a"))
	expect(t, "status for another sender", g.raw(proxyHeader(1, "192.0.2.1:1", "192.0.2.2:1")+plainRequest).status, http.StatusBadRequest)
}

func TestLimitsAndSourceRangesApplyToTheNamedClient(t *testing.T) {
	g := start(t, proxy.Options{ProxyProtocolFrom: loopback, Limits: proxy.Limits{MaxConnectionsPerClient: 1}})
	g.apply(table.Listener{
		Protocol:     table.TCP,
		SourceRanges: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
		Streams:      []*table.StreamRoute{stream(named("backend", tcpServer(t, tcpEcho)))},
	})
	dial := func(client string) net.Conn {
		conn := g.dial()
		kubetest.Must(io.WriteString(conn, from(client)))
		return conn
	}
	ping(t, dial("192.0.2.1"))
	ping(t, dial("192.0.2.2"))
	awaitHangUp(t, dial("192.0.2.1"))
	awaitHangUp(t, dial("203.0.113.1"))
	g.awaitMetric(1, "refused_connections_total", "max_connections_per_client")
	g.awaitMetric(1, "refused_connections_total", "source_ranges")
	g.awaitMetric(2, "open_connections")
}

func TestBackendGetsEachClientsOwnHeader(t *testing.T) {
	g, checks := start(t, proxy.Options{ProxyProtocolFrom: loopback}), make(chan string, 1)
	b := named("backend", tcpServer(t, func(conn *net.TCPConn) {
		reader := bufio.NewReader(conn)
		for header := describe(reader); ; fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(header), header) {
			if r, err := http.ReadRequest(reader); err != nil {
				return
			} else if r.URL.Path == "/healthz" {
				checks <- header
			}
		}
	}))
	b.ProxyProtocol = 2
	b.Policy.HealthCheck = &table.HealthCheck{Protocol: table.CheckHTTP, Path: "/healthz", Interval: time.Hour, Timeout: waitLimit, HealthyThreshold: 1, UnhealthyThreshold: 1}
	g.serve(to(b))
	expect(t, "a health check's", receive(t, checks), "v2 <nil> <nil> []")
	for _, client := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.1"} {
		expect(t, "header", g.raw(from(client)+plainRequest).body, "v2 "+client+":1000 198.51.100.1:443 []")
	}

	b.ProxyProtocol, b.Policy.HealthCheck = 1, nil
	g.serveTCP(b)
	conn := g.dial()
	expect(t, "header of a relay", exchangeRaw(conn, "PROXY UNKNOWN\r\n"+plainRequest).body, fmt.Sprint("v1 ", conn.LocalAddr(), " ", g.address, " []"))
}

func TestPassthroughIsRoutedByTheHeadersTarget(t *testing.T) {
	g, reached := start(t, proxy.Options{ProxyProtocolFrom: loopback}), make(chan string)
	route := func(name string, targets ...table.ProxyTarget) *table.StreamRoute {
		b := named(name, tcpServer(t, func(conn *net.TCPConn) { reached <- name + " " + describe(bufio.NewReader(conn)) }))
		b.ProxyProtocol = 2
		r := stream(b, name+".tenants.test")
		r.ProxyTargets = targets
		return r
	}
	g.apply(table.Listener{Protocol: table.TLSPassthrough, Hostname: "*.tenants.test", Streams: []*table.StreamRoute{
		route("a", table.ProxyTarget{Destination: netip.MustParseAddr("198.51.100.1")}),
		route("b", table.ProxyTarget{TLVType: 0x20, TLVValue: "b"}),
	}})
	tagged := proxyHeader(2, "192.0.2.1:1000", "198.51.100.1:443", proxyproto.TLV{Type: 0x20, Value: []byte("b")})
	for _, c := range []struct{ header, serverName, want string }{
		{from("192.0.2.1"), "", "a v2 192.0.2.1:1000 198.51.100.1:443 []"},
		{from("192.0.2.1"), "other.tenants.test", "a v2 192.0.2.1:1000 198.51.100.1:443 []"},
		{from("192.0.2.1"), "b.tenants.test", "b v2 192.0.2.1:1000 198.51.100.1:443 []"},
		{tagged, "kubernetes.default", "b v2 192.0.2.1:1000 198.51.100.1:443 [{32 [98]}]"},
	} {
		conn := g.dial()
		kubetest.Must(io.WriteString(conn, c.header))
		go func() {
			_ = tls.Client(conn, &tls.Config{ServerName: c.serverName, InsecureSkipVerify: true}).HandshakeContext(t.Context())
		}()
		expect(t, "for "+c.serverName, receive(t, reached), c.want)
	}
}
