package proxy_test

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// firstFailure holds the first message from a server's goroutine, which may not touch a fuzz target's *testing.T.
type firstFailure struct{ message atomic.Pointer[string] }

func (w *firstFailure) record(text string) { w.message.CompareAndSwap(nil, &text) }

func (w *firstFailure) check(t *testing.T) {
	if text := w.message.Swap(nil); text != nil {
		t.Fatal(*text)
	}
}

// options record the panics that the proxy recovers from.
func (w *firstFailure) options() proxy.Options {
	return proxy.Options{Logger: funcr.New(func(_, line string) {
		if strings.Contains(line, "caused a panic") {
			w.record(line)
		}
	}, funcr.Options{})}
}

// Whatever a client sends, the endpoint sees only requests that its rule matches, with no forged origin.
func FuzzClient(f *testing.F) {
	for _, seed := range []string{
		"GET /public/../secret HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET /public?a=%zz HTTP/1.0\r\nCookie: GCLB=\"\r\nOrigin: https://a.test\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n",
		"POST /public HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\nGET /secret HTTP/1.1\r\nHost: a\r\n\r\n",
		"POST /public HTTP/1.1\r\nHost: a\r\nConnection: Content-Length\r\nContent-Length: 33\r\n\r\nGET /secret HTTP/1.1\r\nHost: a\r\n\r\n",
		"PUT /public HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nTrailer: A\r\nTransfer-Encoding: chunked\r\n\r\n1;x\r\na\r\n0\r\nA: b\r\n\r\n",
		strings.Replace(upgradeRequest, "/", "/public", 1),
	} {
		f.Add(seed)
	}
	var w firstFailure
	g := start(f, w.options())
	rule := under("/public", sticky(table.Affinity{Type: table.AffinityGeneratedCookie}, server(f, func(_ http.ResponseWriter, r *http.Request) {
		path, _, _ := strings.Cut(r.RequestURI, "?")
		if normal, _ := match.NormalPath(path); normal != path || !strings.HasPrefix(path+"/", "/public/") {
			w.record("the endpoint was asked for " + r.RequestURI)
		}
		if origin := strings.Join(r.Header["X-Forwarded-For"], ","); origin != "127.0.0.1" {
			w.record("the endpoint was told that the client is " + origin)
		}
	})))
	rule.Filters = filters(f, `cors: {allowOrigins: ["https://*.test"], allowHeaders: ["*"]}`)
	g.serve(rule)

	f.Fuzz(func(t *testing.T, sent string) {
		conn := g.dialUnowned()
		defer conn.Close()
		// A client that hangs up at once has its requests cancelled, so this one waits a little for an answer.
		_, _ = io.WriteString(conn, sent)
		_ = conn.SetReadDeadline(time.Now().Add(brief / 5))
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetReadDeadline(time.Now().Add(waitLimit))
		_ = conn.CloseWrite()
		awaitHangUp(t, conn)
		w.check(t)
	})
}

// Whatever an endpoint sends, the client gets a well-formed response or a broken connection.
func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\naHTTP/1.1 200 OK\r\n\r\n",
		"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nTrailer: A\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\nA: b\r\n\r\n",
		"HTTP/1.1 099 Low\r\n\r\n",
		"HTTP/1.0 999 High\r\nConnection: a, ,\r\n\r\nbody",
		"HTTP/1.1 101 Switching\r\nUpgrade: a\r\n\r\n",
	} {
		f.Add(seed)
	}
	var (
		w      firstFailure
		answer atomic.Pointer[string]
	)
	g := start(f, w.options())
	g.serve(to(named("backend", tcpServer(f, func(conn *net.TCPConn) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, *answer.Load())
		}
	}))))

	f.Fuzz(func(t *testing.T, sent string) {
		answer.Store(&sent)
		conn := g.dialUnowned()
		defer conn.Close()
		kubetest.Must(io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"))
		got := awaitHangUp(t, conn)
		w.check(t)
		if got == "" {
			return
		}
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(got)), nil)
		if err != nil {
			t.Fatalf("the client got %q: %v", got, err)
		}
		response.Body.Close()
	})
}
