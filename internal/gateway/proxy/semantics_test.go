package proxy_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// traced notes the informational responses to a request.
func traced(r *http.Request, informed chan<- string) *http.Request {
	return r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			informed <- fmt.Sprint(status, header["Link"])
			return nil
		},
	}))
}

func TestEarlyHintsArePassedOn(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		informed := make(chan string, 1)
		g := between(t, client, endpoint, proxy.Options{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "</style.css>")
			w.WriteHeader(http.StatusEarlyHints)
		})
		expect(t, "status", g.do(traced(request(http.MethodGet, "/", nil), informed)).status, http.StatusOK)
		expect(t, "hint", receive(t, informed), "103 [</style.css>]")
		expect(t, "first status for HTTP/1.0", g.raw("GET / HTTP/1.0\r\n\r\n").status, http.StatusOK)
	})
}

func TestOnlyTheEndpointAsksForAnExpectedBody(t *testing.T) {
	for _, v := range []version{http1, http2} {
		g := between(t, http1, v, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/denied" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			echo("a")(w, r)
		})
		const head = " HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
		expect(t, "first status", g.raw("PUT /denied"+head).status, http.StatusUnauthorized)
		conn := g.dial()
		expect(t, "first status", exchangeRaw(conn, "PUT /"+head).status, http.StatusContinue)
		expect(t, "body", exchangeRaw(conn, "body").seen().Body, "body")
	}
}

func TestAmbiguousFramingStartsNoSecondRequest(t *testing.T) {
	const second = "GET /second HTTP/1.1\r\nHost: a\r\n\r\n"
	g := between(t, http1, http1, proxy.Options{}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		expect(t, "path", r.URL.Path, "/")
	})
	for first, status := range map[string]string{
		"POST / HTTP/1.0\r\nConnection: keep-alive\r\ntransfer-encoding: chunked\r\n\r\n":                 "400",
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 38\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n": "200",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding : chunked\r\n\r\n":                               "400",
		"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip\r\n\r\n":                                   "501",
		"GET / HTTP/1.1\r\n\r\n": "400",
	} {
		conn := g.dial()
		kubetest.Must(io.WriteString(conn, first+second))
		got := awaitHangUp(t, conn)
		if conn.Close(); strings.Count(got, "HTTP/1.1 ") != 1 || !strings.HasPrefix(got, "HTTP/1.1 "+status) {
			t.Errorf("%q got %q", first, got)
		}
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	g := between(t, http1, http1, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/0" {
			close(arrived)
			<-release
		}
		echo("a")(w, r)
	})
	conn := g.dial()
	reader := bufio.NewReader(conn)
	fmt.Fprint(conn, "GET /0 HTTP/1.1\r\nHost: a\r\n\r\n")
	receive(t, arrived)
	fmt.Fprint(conn, "POST /1 HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\na\r\nGET /2 HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET /3 HTTP/1.1\r\nHost: a\r\n\r\n")
	// By then the gateway is watching the connection, and has read a byte of the next request.
	time.AfterFunc(3*brief, func() { close(release) })
	for i := range 4 {
		expect(t, "target", readReply(http.ReadResponse(reader, nil)).seen().Target, fmt.Sprint("/", i))
	}
}

func TestViaAndDate(t *testing.T) {
	for v, want := range map[version]string{http1: "[1.1 cdn 1.1 holdfast]", http2: "[1.1 cdn 2 holdfast]"} {
		g := between(t, v, http1, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Date"] = nil
			echo("a")(w, r)
		})
		answer := g.get("/", "Via", "1.1 cdn")
		expect(t, "Via", fmt.Sprint(answer.seen().Header["Via"]), want)
		_, err := http.ParseTime(answer.header.Get("Date"))
		expect(t, "Date", err, nil)
	}
}

func TestBrokenResponseToHTTP10DoesNotLookWhole(t *testing.T) {
	g := between(t, http1, http1, proxy.Options{}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "a part")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	expect(t, "it was reset", errors.Is(g.raw("GET / HTTP/1.0\r\n\r\n").err, syscall.ECONNRESET), true)
}

func TestResetOfARelayedConnectionIsPassedOn(t *testing.T) {
	g, ends := start(t, proxy.Options{}), make(chan *net.TCPConn)
	g.serveTCP(named("backend", tcpServer(t, func(conn *net.TCPConn) {
		ends <- conn
		<-t.Context().Done()
	})))
	for resetting := range 2 {
		pair := [2]*net.TCPConn{g.dial(), receive(t, ends)}
		expect(t, "linger", pair[resetting].SetLinger(0), nil)
		pair[resetting].Close()
		_, err := io.ReadAll(pair[1-resetting])
		expect(t, "the other end was reset", errors.Is(err, syscall.ECONNRESET), true)
	}
}

func TestRouteKeepsItsPathsUnlessThatChangesTheRule(t *testing.T) {
	g := start(t, proxy.Options{})
	g.apply(table.Listener{Protocol: table.HTTP, Routes: []*table.Route{
		{Name: "s3", KeepPaths: true, Rules: []table.Rule{to(named("s3", server(t, echo("s3"))))}},
		{Name: "admin", KeepPaths: true, Rules: []table.Rule{under("/admin", to(named("admin", server(t, echo("admin")))))}},
	}})
	for target, want := range map[string]string{
		"/bucket/a//./%7e%2fb": "s3 /bucket/a//./%7e%2fb",
		"/admin//x":            "admin /admin//x",
		"//admin//x":           "admin /admin/x",
		"/%61dmin":             "admin /admin",
		"/x/../admin//..":      "s3 /",
		"/x/%2e%2e/admin//..":  "s3 /",
	} {
		seen := g.raw("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n").seen()
		expect(t, target, seen.Name+" "+seen.Target, want)
	}
}

func TestSurplusOverTLSIsNoOtherRequestsAnswer(t *testing.T) {
	cert, roots := certificate("pod.test")
	g := start(t, proxy.Options{})
	b := named("backend", tcpServer(t, func(conn *net.TCPConn) {
		corked := bufio.NewWriter(conn)
		secured := tls.Server(flushOnRead{conn, corked}, &tls.Config{Certificates: []tls.Certificate{cert}})
		for reader := bufio.NewReader(secured); ; {
			if _, err := http.ReadRequest(reader); err != nil {
				return
			}
			fmt.Fprint(secured, "HTTP/1.1 204 OK\r\n\r\n")
			fmt.Fprint(secured, "HTTP/1.1 418 For Someone Else\r\nContent-Length: 0\r\n\r\n")
		}
	}))
	b.TLS = &table.BackendTLS{ServerName: "pod.test", Roots: roots}
	g.serve(to(b))
	for range 3 {
		expect(t, "status", g.get("/").status, http.StatusNoContent)
	}
}

// flushOnRead sends all that was written since the last read in one segment.
type flushOnRead struct {
	net.Conn
	corked *bufio.Writer
}

func (c flushOnRead) Write(p []byte) (int, error) { return c.corked.Write(p) }

func (c flushOnRead) Read(p []byte) (int, error) {
	_ = c.corked.Flush()
	return c.Conn.Read(p)
}

func TestPathThatAHostnamesOwnerLacksIsNobodyElses(t *testing.T) {
	g := start(t, proxy.Options{})
	g.apply(table.Listener{Protocol: table.HTTP, Routes: []*table.Route{
		{Name: "own", Owner: "a", Hostnames: []string{"a.test"}, Rules: []table.Rule{under("/own", to(named("own", echoes(t, 1)...)))}},
		{Name: "wide", Owner: "b", Rules: []table.Rule{to(named("wide", echoes(t, 1)...))}},
	}})
	for url, status := range map[string]int{"a.test/own": 200, "a.test/other": 404, "b.test/other": 200} {
		expect(t, url, g.get("http://"+url).status, status)
	}
}
