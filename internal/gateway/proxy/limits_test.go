package proxy_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestNegativeLimitIsRefused(t *testing.T) {
	if _, err := proxy.New(proxy.Options{Limits: proxy.Limits{HeaderTimeout: -1}}); err == nil {
		t.Error("it was accepted")
	}
}

func TestHeadersAreLimitedByDefault(t *testing.T) {
	t.Parallel()
	g := between(t, http1, http1, proxy.Options{}, echo("a"))
	for size, want := range map[int]int{60 << 10: http.StatusOK, 80 << 10: http.StatusRequestHeaderFieldsTooLarge} {
		expect(t, fmt.Sprint(size), g.raw("GET / HTTP/1.1\r\nHost: a\r\nX-Big: "+strings.Repeat("x", size)+"\r\n\r\n").status, want)
	}
}

func TestSlowStartIsCut(t *testing.T) {
	t.Parallel()
	g := start(t, proxy.Options{Limits: proxy.Limits{HeaderTimeout: brief}})
	cert, _ := certificate("example.test")
	for protocol, start := range map[table.Protocol]string{
		table.HTTP: "GET / HTTP/1.1\r\nHost:", table.HTTPS: "\x16\x03\x01", table.TLSPassthrough: "",
	} {
		g.apply(table.Listener{Protocol: protocol, Certificates: []tls.Certificate{cert}})
		conn := g.dial()
		kubetest.Must(io.WriteString(conn, start))
		awaitHangUp(t, conn)
	}
}

func TestIdleConnectionIsClosed(t *testing.T) {
	g := between(t, http1, http1, proxy.Options{Limits: proxy.Limits{IdleTimeout: brief}}, echo("a"))
	conn := g.dial()
	expect(t, "status", exchangeRaw(conn, "GET / HTTP/1.1\r\nHost: a\r\n\r\n").status, http.StatusOK)
	awaitHangUp(t, conn)
}

func TestStalledUploadIsCut(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		t.Parallel()
		g := between(t, client, endpoint, proxy.Options{Limits: proxy.Limits{StallTimeout: brief}}, echo("a"))
		lengths := []int64{10, 1 << 20}
		if client == http1 || endpoint == http1 {
			lengths = append(lengths, -1)
		}
		for i, length := range lengths {
			upload, send := io.Pipe()
			r := request(http.MethodPost, "/", upload)
			r.ContentLength = length
			done := make(chan reply)
			go func() { done <- g.try(r) }()
			g.awaitMetric(float64(i+1), "failures_total", "slow_client")
			send.Close()
			receive(t, done)
		}
	})
}

func TestStreamBetweenHTTP2PeersMayPause(t *testing.T) {
	t.Parallel()
	g := between(t, http2, http2, proxy.Options{Limits: proxy.Limits{StallTimeout: 5 * brief}}, echo("a"))
	upload, send := io.Pipe()
	time.AfterFunc(10*brief, func() { send.Close() })
	expect(t, "status", g.do(request(http.MethodPost, "/", upload)).status, http.StatusOK)
}

func TestStalledDownloadIsCut(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		t.Parallel()
		g := between(t, client, endpoint, proxy.Options{Limits: proxy.Limits{StallTimeout: 5 * brief}}, func(w http.ResponseWriter, _ *http.Request) {
			for block, err := make([]byte, 64<<10), error(nil); err == nil; {
				_, err = w.Write(block)
			}
		})
		g.client.Timeout = 0
		g.open(request(http.MethodGet, "/", nil))
		g.awaitMetric(1, "failures_total", "slow_client")
	})
}

// The socket's buffers hold megabytes, which this client does not drain within a stall timeout.
func TestSlowButSteadyDownloadIsDelivered(t *testing.T) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		t.Run(string(v[5:]), func(t *testing.T) {
			t.Parallel()
			const size, limit = 16 << 20, 4 * time.Second
			g := between(t, v, http1, proxy.Options{Limits: proxy.Limits{StallTimeout: limit}}, func(w http.ResponseWriter, _ *http.Request) {
				_, _ = w.Write(make([]byte, size))
			})
			download, read := g.open(request(http.MethodGet, "/", nil)), int64(0)
			for began := time.Now(); time.Since(began) < limit*3/2; time.Sleep(brief) {
				read += kubetest.Must(io.CopyN(io.Discard, download, 28<<10))
			}
			expect(t, "bytes", read+kubetest.Must(io.Copy(io.Discard, download)), size)
		})
	}
}

func TestClientThatLingersAfterItsEndpointIsCut(t *testing.T) {
	t.Parallel()
	const limit = time.Second
	g, heard := start(t, proxy.Options{Limits: proxy.Limits{StallTimeout: limit}}), make(chan int64, 1)
	g.serveTCP(named("backend", tcpServer(t, func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		n, _ := io.Copy(io.Discard, conn)
		heard <- n
	})))
	conn := g.dial()
	awaitHangUp(t, conn)
	var sent int64
	for began := time.Now(); time.Since(began) < limit*3/2; time.Sleep(time.Millisecond) {
		sent += int64(kubetest.Must(io.WriteString(conn, "more")))
	}
	expect(t, "bytes that arrived while the client kept sending", receive(t, heard), sent)
	g.awaitMetric(1, "failures_total", "slow_client")
	g.awaitMetric(0, "open_connections")
}

func TestQuietWatchOutlastsEveryLimit(t *testing.T) {
	t.Parallel()
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		t.Parallel()
		const limit = time.Second
		release := make(chan struct{})
		limits := proxy.Limits{HeaderTimeout: limit, StallTimeout: limit, IdleTimeout: limit, ConnectTimeout: limit}
		g := between(t, client, endpoint, proxy.Options{Limits: limits}, held(release))
		watch := g.open(request(http.MethodPost, "/", strings.NewReader("body")))
		// Each of these lasts for one limit.
		awaitHangUp(t, g.dial())
		awaitHangUp(t, g.dial())
		close(release)
		expect(t, "the watch", string(kubetest.Must(io.ReadAll(watch))), "done")
	})
}

func TestFloodOfConnections(t *testing.T) {
	for reason, options := range map[string]proxy.Options{
		"max_connections":            {Limits: proxy.Limits{MaxConnections: 2, MaxConnectionsPerClient: 1}, TrustedProxies: loopback},
		"max_connections_per_client": {Limits: proxy.Limits{MaxConnectionsPerClient: 2}},
	} {
		g := start(t, options)
		g.serveTCP(named("backend", tcpServer(t, tcpEcho)))
		first, second := g.dial(), g.dial()
		ping(t, first)
		ping(t, second)
		awaitHangUp(t, g.dial())
		expect(t, reason, g.metric("refused_connections_total", reason), 1)
		ping(t, first)

		second.Close()
		g.awaitMetric(1, "open_connections")
		ping(t, g.dial())
	}
}

func TestHTTP2StreamsAreLimitedLikeConnections(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	g := between(t, http2, http1, proxy.Options{Limits: proxy.Limits{MaxConnectionsPerClient: 2}}, held(release))
	first := g.open(request(http.MethodGet, "/", nil))
	g.open(request(http.MethodGet, "/", nil))
	expect(t, "a third stream", g.get("/").status, http.StatusServiceUnavailable)
	g.awaitMetric(1, "failures_total", "overloaded")

	first.Close()
	eventually(t, "the slot to be free again", func() bool {
		response, err := g.client.Do(request(http.MethodGet, "/", nil))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}
