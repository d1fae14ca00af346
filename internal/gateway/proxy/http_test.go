package proxy_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// between returns a gateway between a client and one endpoint, each with its version of HTTP.
func between(t *testing.T, client, endpoint version, options proxy.Options, handler http.HandlerFunc) *gateway {
	g := start(t, options)
	g.serve(to(endpoint.spokenBy(named("backend", server(t, handler)))))
	g.client = g.newClient(client, nil)
	return g
}

// unsized hides the length of a body.
func unsized(text string) io.Reader { return struct{ io.Reader }{strings.NewReader(text)} }

func TestRequestArrivesAsItWasSent(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		g := between(t, client, endpoint, proxy.Options{}, echo("a"))
		for _, size := range []int{0, 1, 32 << 10, 32<<10 + 1, 1 << 20} {
			text := strings.Repeat("x", size)
			for _, body := range []io.Reader{strings.NewReader(text), unsized(text)} {
				seen := g.do(request(http.MethodPut, "/a%2Fb?q=1;2&r=%zz", body, "X-Twice", "1", "X-Twice", "2", "User-Agent", "")).seen()
				expect(t, "version", seen.Proto, string(endpoint))
				expect(t, "request", seen.Method+" "+seen.Host+seen.Target, "PUT example.test/a%2Fb?q=1;2&r=%zz")
				expect(t, "repeated header", fmt.Sprint(seen.Header["X-Twice"]), "[1 2]")
				expect(t, "invented headers", seen.Header.Get("User-Agent")+seen.Header.Get("Accept-Encoding"), "")
				expect(t, "length of the body", len(seen.Body), size)
			}
		}
	})
}

func TestConnectionToAnEndpointIsReused(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		g := between(t, client, endpoint, proxy.Options{}, echo("a"))
		peers := map[string]bool{}
		for range 50 {
			peers[g.get("/").seen().Peer] = true
			expect(t, "status of a HEAD", g.do(request(http.MethodHead, "/", nil)).status, http.StatusOK)
		}
		if len(peers) > 10 {
			t.Errorf("100 requests in a row took %d connections", len(peers))
		}
	})
}

func TestTrailersPassBothWays(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		g := between(t, client, endpoint, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Trailer", "X-Announced")
			echo("a")(w, r)
			w.Header().Set("X-Announced", "1")
			w.Header().Set(http.TrailerPrefix+"X-Surprise", "2")
		})
		r := request(http.MethodPost, "/", unsized("body"))
		r.Trailer = http.Header{"X-Sum": {"3"}, "X-Forwarded-For": {"192.0.2.1"}}
		answer := g.do(r)
		expect(t, "request's trailers", fmt.Sprint(answer.seen().Trailer), "map[X-Sum:[3]]")
		expect(t, "response's trailers", fmt.Sprint(answer.trailer), "map[X-Announced:[1] X-Surprise:[2]]")
	})
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		g := between(t, client, endpoint, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); control.Flush() == nil && lines.Scan(); {
				fmt.Fprintln(w, lines.Text())
			}
		})
		upload, send := io.Pipe()
		defer send.Close()
		download := bufio.NewReader(g.open(request(http.MethodPost, "/", upload)))
		for _, line := range []string{"one\n", "two\n"} {
			kubetest.Must(io.WriteString(send, line))
			expect(t, "line", kubetest.Must(download.ReadString('\n')), line)
		}
	})
}

func TestEarlyAnswerToAnUnfinishedUpload(t *testing.T) {
	t.Parallel()
	g := between(t, http1, http1, proxy.Options{}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	conn := g.dial()
	answer := exchangeRaw(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 100000000\r\n\r\nthe start")
	expect(t, "status", answer.status, http.StatusRequestEntityTooLarge)
	awaitHangUp(t, conn)
}

func TestBrokenResponseDoesNotLookWhole(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		g := between(t, client, endpoint, proxy.Options{}, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "a part")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		})
		if answer := g.try(request(http.MethodGet, "/", nil)); answer.err == nil {
			t.Errorf("got %d %q, and no error", answer.status, answer.body)
		}
		g.awaitMetric(1, "failures_total", "bad_response")
	})
}

func TestClientThatLeavesEndsTheEndpointsRequest(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		ended := make(chan struct{})
		g := between(t, client, endpoint, proxy.Options{}, func(w http.ResponseWriter, r *http.Request) {
			held(nil)(w, r)
			close(ended)
		})
		g.open(request(http.MethodGet, "/", nil)).Close()
		receive(t, ended)
		g.awaitMetric(1, "failures_total", "client_gone")
	})
}

func TestAnswersOfTheProxysOwn(t *testing.T) {
	g := start(t, proxy.Options{})
	unweighted := to(named("unweighted", echoes(t, 1)...))
	unweighted.Backends[0].Weight = 0
	g.serve(
		under("/invalid", to(nil)),
		under("/none", table.Rule{}),
		under("/unweighted", unweighted),
		under("/empty", to(named("empty"))),
		under("/dead", to(named("dead", freeAddress(t)))),
	)
	for path, want := range map[string]int{"/other": 404, "/invalid": 500, "/none": 500, "/unweighted": 500, "/empty": 503, "/dead": 503} {
		answer := g.get(path)
		expect(t, path, answer.status, want)
		expect(t, "names an address", strings.Contains(answer.body, "127."), false)
	}
	expect(t, "CONNECT", g.raw("CONNECT example.test:80 HTTP/1.1\r\nHost: example.test\r\n\r\n").status, http.StatusBadRequest)
}

func TestPathIsMatchedAsItIsForwarded(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(under("/public", to(named("public", server(t, echo("public"))))), under("/admin", to(named("admin", server(t, echo("admin"))))))
	for target, want := range map[string]string{
		"/public/../admin/x":         "admin /admin/x",
		"/public/%2e%2E/admin":       "admin /admin",
		"//%61dmin//x":               "admin /admin/x",
		`/public/a%2fb"`:             "public /public/a%2Fb%22",
		"http://other.test/admin/.":  "admin /admin/",
		"/public/..%2Fadmin":         " ",
		"/public/..;/admin":          " ",
		"/public/x?next=/../admin//": "public /public/x?next=/../admin//",
	} {
		seen := g.raw("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n").seen()
		expect(t, target, seen.Name+" "+seen.Target, want)
	}
}

func TestHTTP2CannotSplitAnHTTP1RequestLine(t *testing.T) {
	g := between(t, http2, http1, proxy.Options{}, func(http.ResponseWriter, *http.Request) { t.Error("it was forwarded") })
	r := request(http.MethodGet, "/", nil)
	r.URL.RawQuery = "a HTTP/1.0"
	expect(t, "status", g.do(r).status, http.StatusBadRequest)
}

func TestForwardingHeaders(t *testing.T) {
	const forged = "GET / HTTP/1.1\r\nHost: example.test\r\nX-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https\r\n" +
		"X-Forwarded-Host: other.test\r\nX_Forwarded_For: 192.0.2.2\r\nForwarded: for=192.0.2.3\r\nX-Real-IP: 192.0.2.4\r\n"

	t.Run("from a client", func(t *testing.T) {
		g := between(t, http1, http1, proxy.Options{}, echo("a"))
		seen := g.raw(forged + "Connection: X-Forwarded-For, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 1\r\n\r\n").seen()
		expect(t, "headers", fmt.Sprint(seen.Header),
			"map[Via:[1.1 holdfast] X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[example.test] X-Forwarded-Proto:[http]]")
	})
	t.Run("from a trusted proxy", func(t *testing.T) {
		g := between(t, http1, http1, proxy.Options{TrustedProxies: loopback}, echo("a"))
		header := g.raw(forged + "\r\n").seen().Header
		expect(t, "for", header.Get("X-Forwarded-For"), "192.0.2.1, 127.0.0.1")
		expect(t, "origin", header.Get("X-Forwarded-Proto")+"://"+header.Get("X-Forwarded-Host"), "https://other.test")
	})
}

var loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}

const upgradeRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"

// webSocketServer switches to WebSocket whatever it is asked, says "hi" in the same write, and then repeats what it is sent.
func webSocketServer(conn *net.TCPConn) {
	reader := bufio.NewReader(conn)
	if r, err := http.ReadRequest(reader); err == nil {
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\nX-Asked: %s\r\n\r\nhi", r.Header.Get("Upgrade"))
		_, _ = io.Copy(conn, reader)
	}
}

// upgrade opens a connection to a webSocketServer, with early bytes right behind the request.
func (g *gateway) upgrade(early string) io.ReadWriter {
	g.t.Helper()
	conn := g.dial()
	kubetest.Must(io.WriteString(conn, upgradeRequest+early))
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	if err != nil {
		g.t.Fatal(err)
	}
	defer response.Body.Close()
	expect(g.t, "answer", fmt.Sprint(response.StatusCode, response.Header["Upgrade"], response.Header["X-Asked"]), "101 [websocket] [websocket]")
	greeting := make([]byte, 2+len(early))
	kubetest.Must(io.ReadFull(reader, greeting))
	expect(g.t, "greeting", string(greeting), "hi"+early)
	return struct {
		io.Reader
		io.Writer
	}{reader, conn}
}

func TestUpgrade(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", tcpServer(t, webSocketServer))))
	ping(t, g.upgrade("early"))

	expect(t, "a switch that nobody asked for", g.get("/").status, http.StatusBadGateway)
	expect(t, "a switch to HTTP/2", g.raw(strings.Replace(upgradeRequest, "websocket", "websocket, h2c", 1)).status, http.StatusBadGateway)
}
