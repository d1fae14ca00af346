package proxy_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/accesslog"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/health"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

// checkedServer is a server that answers each health check when, and as, the test says.
type checkedServer struct {
	t      *testing.T
	checks chan *http.Request
	status chan int
}

func newCheckedServer(t *testing.T) *checkedServer {
	return &checkedServer{t: t, checks: make(chan *http.Request), status: make(chan int)}
}

func (e *checkedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case e.checks <- r:
	case <-r.Context().Done():
		return
	}
	select {
	case status := <-e.status:
		w.WriteHeader(status)
	case <-r.Context().Done():
	}
}

// answer answers the waiting check. It returns when the next has arrived, and so the gateway has counted this one.
func (e *checkedServer) answer(status int) {
	e.status <- status
	receive(e.t, e.checks)
}

func TestHealthCheck(t *testing.T) {
	cert, _ := certificate("some.other.name")
	for _, c := range []struct {
		protocol table.HealthCheckProtocol
		traffic  version
		tls      bool
		want     version
	}{
		{table.CheckHTTP, http1, false, http1},
		{table.CheckHTTPS, http1, true, http1},
		{table.CheckHTTP2, http1, true, http2},
		{table.CheckH2C, http2, false, http2},
	} {
		t.Run(fmt.Sprint(c.protocol, " TLS ", c.tls), func(t *testing.T) {
			g, e := start(t, proxy.Options{}), newCheckedServer(t)
			var config *tls.Config
			if c.tls {
				config = &tls.Config{Certificates: []tls.Certificate{cert}}
			}
			check := table.HealthCheck{
				Protocol: c.protocol, Port: addressOf(newServer(t, e.ServeHTTP, config).Listener).Port(), Path: "/healthz?full",
				Interval: time.Millisecond, Timeout: waitLimit, HealthyThreshold: 2, UnhealthyThreshold: 3,
			}
			endpoints := echoes(t, 1)
			apply := func() {
				g.serve(to(c.traffic.spokenBy(backend(table.Policy{HealthCheck: new(check)}, endpoints...))))
			}
			apply()
			first := receive(t, e.checks)
			expect(t, "check", first.Proto+" "+first.RequestURI, string(c.want)+" /healthz?full")
			expect(t, "traffic before the first result", g.get("/").status, http.StatusOK)

			for i, step := range []struct{ check, traffic int }{
				{200, 200}, {500, 200}, {500, 200}, {200, 200}, // Failures count only in a row.
				{500, 200}, {204, 200}, {302, 503}, // Only 200 passes.
				{200, 503}, {500, 503}, {200, 503}, {200, 200},
			} {
				e.answer(step.check)
				apply() // A new table forgets nothing.
				expect(t, fmt.Sprint("traffic after check ", i), g.get("/").status, step.traffic)
			}
		})
	}
}

func TestEndpointWhoseCheckTimesOutGetsNoTraffic(t *testing.T) {
	g := start(t, proxy.Options{})
	hung := server(t, func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == health.UserAgent {
			<-r.Context().Done()
		}
		echo("hung")(w, r)
	})
	check := &table.HealthCheck{Protocol: table.CheckHTTP, Path: "/", Interval: brief, Timeout: brief, HealthyThreshold: 1, UnhealthyThreshold: 1}
	g.serve(to(backend(table.Policy{HealthCheck: check}, hung)))
	g.awaitMetric(1, "endpoints", "unhealthy")
	expect(t, "status", g.get("/").status, http.StatusServiceUnavailable)

	g.serve(to(backend(table.Policy{}, hung)))
	expect(t, "status without the policy", g.get("/").status, http.StatusOK)
}

func TestNewEndpointWaitsForItsFirstPass(t *testing.T) {
	g, e := start(t, proxy.Options{}), newCheckedServer(t)
	newcomer := server(t, func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == health.UserAgent {
			e.ServeHTTP(w, r)
		}
		echo("new")(w, r)
	})
	check := &table.HealthCheck{Protocol: table.CheckHTTP, Path: "/", Interval: brief, Timeout: waitLimit, HealthyThreshold: 9, UnhealthyThreshold: 9}
	g.serve(to(backend(table.Policy{HealthCheck: check}, server(t, echo("old")), newcomer)))
	receive(t, e.checks)
	g.awaitMetric(1, "endpoints", "healthy")
	expect(t, "before", fmt.Sprint(g.spread(10)), "map[old:10]")
	e.answer(http.StatusOK)
	expect(t, "after", fmt.Sprint(g.spread(10)), "map[new:5 old:5]")
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*table.Rule){
		"policy": func(r *table.Rule) {
			backendOf(r.Backends[0].Backend).Policy.Timeout, r.Timeouts.Request = brief, time.Hour
		},
		"request": func(r *table.Rule) {
			r.Timeouts.Request, backendOf(r.Backends[0].Backend).Policy.Timeout = brief, time.Hour
		},
		"backend request": func(r *table.Rule) { r.Timeouts.BackendRequest = brief },
	} {
		for _, v := range []version{http1, http2} {
			t.Run(name+" "+string(v[5:]), func(t *testing.T) {
				g := start(t, proxy.Options{})
				rule := to(named("backend", server(t, func(w http.ResponseWriter, r *http.Request) {
					for ; r.URL.Path == "/endless" && r.Context().Err() == nil; time.Sleep(time.Millisecond) {
						fmt.Fprint(w, "more")
						w.(http.Flusher).Flush()
					}
					<-r.Context().Done()
				})))
				v.spokenBy(backendOf(rule.Backends[0].Backend))
				limit(&rule)
				g.serve(rule)
				expect(t, "a silent endpoint", g.get("/").status, http.StatusGatewayTimeout)
				g.try(request(http.MethodGet, "/endless", nil))
				g.awaitMetric(2, "failures_total", "timeout")
			})
		}
	}
}

func TestTimeoutCoversASlowUpload(t *testing.T) {
	t.Parallel()
	g := start(t, proxy.Options{})
	g.serve(to(backend(table.Policy{Timeout: brief}, echoes(t, 1)...)))
	for _, length := range []int{10, 1 << 20} {
		answer := g.raw(fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\nsome", length))
		expect(t, fmt.Sprint("status with a body of ", length), answer.status, http.StatusGatewayTimeout)
	}
}

// streams are the two kinds of relayed connection, each to an endpoint that repeats what it is sent.
var streams = map[string]struct {
	endpoint func(testing.TB) netip.AddrPort
	serve    func(*gateway, *table.Backend)
	open     func(*gateway) io.ReadWriter
}{
	"TCP": {
		func(t testing.TB) netip.AddrPort { return tcpServer(t, tcpEcho) },
		(*gateway).serveTCP,
		func(g *gateway) io.ReadWriter { return g.dial() },
	},
	"WebSocket": {
		func(t testing.TB) netip.AddrPort { return tcpServer(t, webSocketServer) },
		func(g *gateway, b *table.Backend) { g.serve(to(b)) },
		func(g *gateway) io.ReadWriter { return g.upgrade("") },
	},
}

func TestTimeoutOfAStreamIsItsIdleTime(t *testing.T) {
	t.Parallel()
	const timeout = time.Second
	for name, kind := range streams {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := start(t, proxy.Options{})
			kind.serve(g, backend(table.Policy{Timeout: timeout}, kind.endpoint(t)))
			conn := kind.open(g)
			for began := time.Now(); time.Since(began) < timeout*3/2; time.Sleep(time.Millisecond) {
				ping(t, conn)
			}
			awaitHangUp(t, conn)
			g.awaitMetric(1, "failures_total", "timeout")
		})
	}
}

func TestDrainingOfRequests(t *testing.T) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		for name, timeout := range map[string]*time.Duration{"none": nil, "long": new(time.Hour), "brief": new(brief), "zero": new(time.Duration)} {
			t.Run(name+" "+string(v[5:]), func(t *testing.T) {
				g, release := start(t, proxy.Options{}), make(chan struct{})
				serve := func(endpoint netip.AddrPort) {
					g.serve(to(v.spokenBy(backend(table.Policy{DrainTimeout: timeout}, endpoint))))
				}
				serve(server(t, held(release)))
				watch := g.open(request(http.MethodGet, "/", nil))
				removed := time.Now()
				serve(server(t, echo("new")))
				expect(t, "new requests", fmt.Sprint(g.spread(4)), "map[new:4]")

				if timeout == nil || *timeout == time.Hour {
					close(release)
					expect(t, "the open request", string(kubetest.Must(io.ReadAll(watch))), "done")
					return
				}
				if _, err := io.ReadAll(watch); err == nil || time.Since(removed) < *timeout {
					t.Errorf("the open request ended after %v with %v", time.Since(removed), err)
				}
				g.awaitMetric(1, "failures_total", "drained")
			})
		}
	}
}

func TestDrainingOfStreams(t *testing.T) {
	t.Parallel()
	for name, kind := range streams {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, policy := start(t, proxy.Options{}), table.Policy{DrainTimeout: new(time.Second)}
			returning, leaving := kind.endpoint(t), kind.endpoint(t)
			kind.serve(g, backend(policy, returning))
			kept := kind.open(g)
			ping(t, kept)

			kind.serve(g, backend(policy, leaving))
			kind.serve(g, backend(policy, leaving, returning))
			kind.serve(g, backend(table.Policy{DrainTimeout: new(time.Hour)}, leaving))
			cut := kind.open(g)
			ping(t, cut)
			kind.serve(g, backend(policy, returning))

			// The first timeout of the endpoint that came back began before the one that ends here.
			awaitHangUp(t, cut)
			ping(t, kept)
			g.awaitMetric(1, "failures_total", "drained")
		})
	}
}

func TestAccessLog(t *testing.T) {
	g, endpoints := start(t, proxy.Options{TrustedProxies: loopback}), echoes(t, 1)
	g.serve(to(backend(table.Policy{LogsPerMillion: 1_000_000}, endpoints...)))
	const agent = "\"},{\"status\":\t\u009b31m\u202e"
	answer := g.do(request(http.MethodPost, "/a%0Ab?token=secret", strings.NewReader("body"),
		"User-Agent", agent, "X-Forwarded-For", "192.0.2.1, 192.0.2.2, 127.0.0.9"))
	g.awaitMetric(1, "requests_total")

	lines := g.finalLog()
	if len(lines) != 1 {
		t.Fatalf("the log is %q", lines)
	}
	var got accesslog.Entry
	expect(t, "decoding", json.Unmarshal([]byte(lines[0]), &got), nil)
	expect(t, "has times", !got.Time.IsZero() && got.Seconds > 0, true)
	expect(t, "entry", got, accesslog.Entry{
		Time: got.Time, Seconds: got.Seconds, Client: "192.0.2.2", Listener: "listener-0", Route: "route", Backend: "backend",
		Endpoint: endpoints[0].String(), Protocol: "HTTP/1.1", Method: "POST", Host: "example.test", Path: "/a%0Ab",
		UserAgent: agent, Status: 200, Received: 4, Sent: int64(len(answer.body)),
	})
}

func TestAccessLogOfAllRoutesSaysWhy(t *testing.T) {
	g := start(t, proxy.Options{LogAll: true})
	g.serve(under("/sound", to(named("sound", echoes(t, 1)...))), under("/dead", to(named("dead", freeAddress(t)))))
	for _, path := range []string{"/sound", "/dead", "/other"} {
		g.get(path)
	}
	g.raw("GET / HTTP/1.1\r\nAuthorization secret\r\n\r\n")
	g.apply(table.Listener{Protocol: table.TLSPassthrough})
	g.raw("GET / HTTP/1.1\r\n\r\n")

	log := strings.Join(g.finalLog(), "\n")
	for _, want := range []string{
		`"path":"/sound".*"status":200`,
		`"status":503.*"failure":"unreachable","cause":".*connection refused"`,
		`"status":404.*"failure":"no_route"`,
		`"status":400.*"failure":"bad_request","cause":"the request cannot be parsed: malformed MIME header"`,
		`"failure":"tls_handshake","cause":".*does not look like a TLS handshake"`,
	} {
		if !regexp.MustCompile(want).MatchString(log) {
			t.Errorf("no line matches %s in\n%s", want, log)
		}
	}
}

func TestAccessLogOfAStream(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serveTCP(backend(table.Policy{LogsPerMillion: 1_000_000}, tcpServer(t, tcpEcho)))
	conn := g.dial()
	ping(t, conn)
	conn.Close()
	if lines := g.finalLog(); len(lines) != 1 || !strings.Contains(lines[0], `"protocol":"TCP","bytesReceived":4,"bytesSent":4`) {
		t.Errorf("the log is %q", lines)
	}
}

func TestAccessLogIsSampled(t *testing.T) {
	// The band for a quarter is seven standard deviations each way.
	for rate, band := range map[int32][2]int{0: {0, 0}, 250_000: {154, 346}, 1_000_000: {1000, 1000}} {
		g := start(t, proxy.Options{})
		g.serve(to(backend(table.Policy{LogsPerMillion: rate}, echoes(t, 1)...)))
		g.spread(1000)
		if n := len(g.finalLog()); n < band[0] || n > band[1] {
			t.Errorf("at %d in a million, %d of 1000 requests were logged", rate, n)
		}
	}
}
