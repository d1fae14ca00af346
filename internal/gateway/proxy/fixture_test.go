package proxy_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/lab/port"
)

const (
	// waitLimit bounds every wait. Only a failing test uses it up.
	waitLimit = 30 * time.Second
	// brief is a timeout that a test means to run into.
	brief = 100 * time.Millisecond
)

func TestMain(m *testing.M) {
	// The parallel tests only wait for timeouts, so the number of cores should not limit them. Those that need the
	// CPU stay serial, and so cannot make these miss a deadline.
	testing.Init()
	_ = flag.Set("test.parallel", "64") // -parallel is parsed later, and wins.
	goleak.VerifyTestMain(m)
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(waitLimit):
		t.Fatal("gave up waiting on a channel")
		panic("unreachable")
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// freeAddress returns a loopback address on which nothing listens.
func freeAddress(t testing.TB) netip.AddrPort {
	reservation := kubetest.Must(port.Reserve())
	t.Cleanup(reservation.Release)
	return reservation.Addr()
}

// gateway is a running proxy with one address.
type gateway struct {
	*proxy.Proxy
	t         testing.TB
	address   netip.AddrPort
	registry  *prometheus.Registry
	client    *http.Client
	stop      context.CancelFunc
	stopped   chan struct{}
	accessLog bytes.Buffer // read only once it has stopped
}

func start(t testing.TB, options proxy.Options) *gateway {
	g := &gateway{t: t, address: freeAddress(t), registry: prometheus.NewPedanticRegistry(), stopped: make(chan struct{})}
	options.Registerer, options.AccessLog = g.registry, &g.accessLog
	g.Proxy = kubetest.Must(proxy.New(options))
	var ctx context.Context
	ctx, g.stop = context.WithCancel(context.Background())
	go func() {
		defer close(g.stopped)
		if err := g.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		g.stop()
		receive(t, g.stopped)
	})
	g.client = g.newClient(http1, nil)
	return g
}

// finalLog stops the gateway, and returns the lines of its access log.
func (g *gateway) finalLog() []string {
	g.client.CloseIdleConnections()
	g.stop()
	receive(g.t, g.stopped)
	return strings.FieldsFunc(g.accessLog.String(), func(r rune) bool { return r == '\n' })
}

func (g *gateway) apply(listeners ...table.Listener) {
	g.t.Helper()
	for i := range listeners {
		listeners[i].Name, listeners[i].Address = fmt.Sprint("listener-", i), g.address
	}
	if unserved := g.Apply(tableOf(listeners...)); len(unserved) > 0 {
		g.t.Fatal(unserved)
	}
}

func (g *gateway) serve(rules ...table.Rule) {
	g.t.Helper()
	g.apply(table.Listener{Protocol: table.HTTP, Routes: routes(rules...)})
}

func (g *gateway) serveTCP(b *table.Backend) {
	g.t.Helper()
	g.apply(table.Listener{Protocol: table.TCP, Streams: []*table.StreamRoute{{Name: "stream", Backends: to(b).Backends}}})
}

func routes(rules ...table.Rule) []*table.Route { return []*table.Route{{Name: "route", Rules: rules}} }

func to(b *table.Backend) table.Rule {
	return table.Rule{Backends: []table.BackendRef{{Backend: ref(b), Weight: 1}}}
}

// referenced lets a test write a backend where a route names it. tableOf then lists it, under its own ID.
var referenced sync.Map

func ref(b *table.Backend) table.BackendID {
	if b == nil {
		return table.BackendID{}
	}
	handle := table.BackendID{Name: fmt.Sprintf("%p", b)}
	referenced.Store(handle, b)
	return handle
}

func backendOf(handle table.BackendID) *table.Backend {
	stored, _ := referenced.Load(handle)
	b, _ := stored.(*table.Backend)
	return b
}

// tableOf leaves its arguments as they are, so that a test can change them and apply them again.
func tableOf(listeners ...table.Listener) *table.Table {
	backends := map[table.BackendID]*table.Backend{}
	resolve := func(handle *table.BackendID) {
		if b := backendOf(*handle); b != nil {
			backends[b.ID], *handle = new(*b), b.ID
		}
	}
	resolveAll := func(refs *[]table.BackendRef) {
		changeCopies(refs, func(r *table.BackendRef) { resolve(&r.Backend) })
	}
	changeCopies(&listeners, func(l *table.Listener) {
		changeCopies(&l.Routes, func(route **table.Route) {
			*route = new(**route)
			changeCopies(&(*route).Rules, func(rule *table.Rule) {
				resolveAll(&rule.Backends)
				changeCopies(&rule.Filters.Mirrors, func(m *table.Mirror) { resolve(&m.Backend) })
			})
		})
		changeCopies(&l.Streams, func(route **table.StreamRoute) {
			*route = new(**route)
			resolveAll(&(*route).Backends)
		})
	})
	return &table.Table{Listeners: listeners, Backends: slices.Collect(maps.Values(backends))}
}

func changeCopies[T any](list *[]T, change func(*T)) {
	*list = slices.Clone(*list)
	for i := range *list {
		change(&(*list)[i])
	}
}

func under(prefix string, rule table.Rule) table.Rule {
	rule.Matches = []table.Match{{Path: table.PathMatch{Value: prefix}}}
	return rule
}

func backend(policy table.Policy, endpoints ...netip.AddrPort) *table.Backend {
	b := named("backend", endpoints...)
	b.Policy = policy
	return b
}

func named(name string, endpoints ...netip.AddrPort) *table.Backend {
	b := &table.Backend{ID: table.BackendID{Name: name}}
	for _, address := range endpoints {
		b.Endpoints = append(b.Endpoints, table.Endpoint{Address: address})
	}
	return b
}

// metric sums the series of a metric that have all of the label values.
func (g *gateway) metric(name string, labels ...string) (sum float64) {
	for _, family := range kubetest.Must(g.registry.Gather()) {
		if family.GetName() != "holdfast_gateway_"+name {
			continue
		}
		for _, series := range family.GetMetric() {
			missing := map[string]bool{}
			for _, label := range labels {
				missing[label] = true
			}
			for _, label := range series.GetLabel() {
				delete(missing, label.GetValue())
			}
			if len(missing) == 0 {
				sum += series.GetCounter().GetValue() + series.GetGauge().GetValue() + float64(series.GetHistogram().GetSampleCount())
			}
		}
	}
	return sum
}

func (g *gateway) awaitMetric(want float64, name string, labels ...string) {
	g.t.Helper()
	eventually(g.t, fmt.Sprint(name, labels, " to be ", want), func() bool { return g.metric(name, labels...) == want })
}

type version string

const (
	http1 version = "HTTP/1.1"
	http2 version = "HTTP/2.0"
)

// spokenBy sets the protocol of a backend.
func (v version) spokenBy(b *table.Backend) *table.Backend {
	if v == http2 {
		b.Protocol = table.HTTP2
	}
	return b
}

// eachVersion runs a test for every pairing of a client's and a backend's version of HTTP.
func eachVersion(t *testing.T, test func(t *testing.T, client, server version)) {
	for _, client := range []version{http1, http2} {
		for _, server := range []version{http1, http2} {
			t.Run(fmt.Sprintf("%s to %s", client[5:], server[5:]), func(t *testing.T) { test(t, client, server) })
		}
	}
}

// newClient returns a client whose every connection goes to the gateway, whatever the URL.
func (g *gateway) newClient(v version, config *tls.Config) *http.Client {
	transport := &http.Transport{
		Protocols:           new(http.Protocols),
		TLSClientConfig:     config,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 100,
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, g.address.String())
		},
	}
	transport.Protocols.SetHTTP1(v == http1)
	transport.Protocols.SetHTTP2(v == http2)
	transport.Protocols.SetUnencryptedHTTP2(v == http2)
	g.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{
		Transport:     transport,
		Timeout:       waitLimit,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// request takes a path or a URL, and headers as pairs of name and value.
func request(method, url string, body io.Reader, headers ...string) *http.Request {
	if strings.HasPrefix(url, "/") {
		url = "http://example.test" + url
	}
	r := kubetest.Must(http.NewRequestWithContext(context.Background(), method, url, body))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

type reply struct {
	status          int
	header, trailer http.Header
	body            string
	err             error
}

func (g *gateway) try(r *http.Request) reply {
	return readReply(g.client.Do(r))
}

func readReply(response *http.Response, err error) reply {
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, response.Trailer, string(body), err}
}

func (g *gateway) do(r *http.Request) reply {
	g.t.Helper()
	answer := g.try(r)
	if answer.err != nil {
		g.t.Fatal(answer.err)
	}
	return answer
}

func (g *gateway) get(url string, headers ...string) reply {
	g.t.Helper()
	return g.do(request(http.MethodGet, url, nil, headers...))
}

// open returns the body of a response that has begun.
func (g *gateway) open(r *http.Request) io.ReadCloser {
	response := kubetest.Must(g.client.Do(r)) //nolint:bodyclose // By the clean-up.
	g.t.Cleanup(func() { response.Body.Close() })
	expect(g.t, "status", response.StatusCode, http.StatusOK)
	return response.Body
}

// spread counts the answers to n requests by the endpoint that gave them.
func (g *gateway) spread(n int, headers ...string) map[string]int {
	counts := map[string]int{}
	for range n {
		counts[g.get("/", headers...).seen().Name]++
	}
	return counts
}

func (g *gateway) dial() *net.TCPConn {
	conn := g.dialUnowned()
	g.t.Cleanup(func() { conn.Close() })
	return conn
}

func (g *gateway) dialUnowned() *net.TCPConn {
	conn := kubetest.Must(net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(g.address)))
	_ = conn.SetDeadline(time.Now().Add(waitLimit))
	return conn
}

// raw sends bytes that no client library would, on a new connection.
func (g *gateway) raw(text string) reply {
	conn := g.dial()
	defer conn.Close()
	return exchangeRaw(conn, text)
}

func exchangeRaw(conn net.Conn, text string) reply {
	_, _ = io.WriteString(conn, text) // The gateway may answer before it has read it all.
	return readReply(http.ReadResponse(bufio.NewReader(conn), nil))
}

// echoed is a request as an echo server saw it.
type echoed struct {
	Name, Proto, Method, Host, Target, Body, Peer string
	Header, Trailer                               http.Header
}

func echoOf(name string, r *http.Request) echoed {
	body, _ := io.ReadAll(r.Body)
	return echoed{name, r.Proto, r.Method, r.Host, r.RequestURI, string(body), r.RemoteAddr, r.Header, r.Trailer}
}

// seen is the zero echoed unless an echo server answered.
func (r reply) seen() (s echoed) {
	_ = json.Unmarshal([]byte(r.body), &s)
	return s
}

func echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { _ = json.NewEncoder(w).Encode(echoOf(name, r)) }
}

func echoes(t testing.TB, n int) (endpoints []netip.AddrPort) {
	for i := range n {
		endpoints = append(endpoints, server(t, echo(fmt.Sprint(i))))
	}
	return endpoints
}

// held begins each response, and ends it with "done" when release is closed.
func held(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		select {
		case <-release:
			fmt.Fprint(w, "done")
		case <-r.Context().Done():
		}
	}
}

func newServer(t testing.TB, handler http.HandlerFunc, config *tls.Config) *httptest.Server {
	s := httptest.NewUnstartedServer(handler)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetHTTP2(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	if s.TLS = config; config != nil {
		config.NextProtos = []string{"h2", "http/1.1"}
		s.StartTLS()
	} else {
		s.Start()
	}
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func addressOf(l net.Listener) netip.AddrPort { return l.Addr().(*net.TCPAddr).AddrPort() }

func server(t testing.TB, handler http.HandlerFunc) netip.AddrPort {
	return addressOf(newServer(t, handler, nil).Listener)
}

// tcpServer calls handle for each connection, and then closes it.
func tcpServer(t testing.TB, handle func(*net.TCPConn)) netip.AddrPort {
	listener := kubetest.Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	ctx := t.Context()
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	return addressOf(listener)
}

func tcpEcho(conn *net.TCPConn) { _, _ = io.Copy(conn, struct{ io.Reader }{conn}) }

// ping checks that a connection to a tcpEcho works.
func ping(t testing.TB, conn io.ReadWriter) {
	t.Helper()
	answer := make([]byte, 4)
	_, _ = io.WriteString(conn, "ping")
	if _, err := io.ReadFull(conn, answer); err != nil || string(answer) != "ping" {
		t.Fatalf("ping got %q, %v", answer, err)
	}
}

// awaitHangUp returns what arrived before the gateway closed a connection.
func awaitHangUp(t testing.TB, conn io.Reader) string {
	t.Helper()
	rest, err := io.ReadAll(conn)
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // Reads return it unwrapped.
		t.Fatal("the connection stayed open")
	}
	return string(rest)
}

// certificate returns a self-signed certificate, and a pool that trusts it.
func certificate(names ...string) (tls.Certificate, *x509.CertPool) {
	key := kubetest.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{DNSNames: names, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	leaf := kubetest.Must(x509.ParseCertificate(kubetest.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, pool
}
