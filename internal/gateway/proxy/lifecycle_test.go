package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestNoChangeFailsARequest(t *testing.T) {
	eachVersion(t, func(t *testing.T, client, endpoint version) {
		var answered atomic.Int64
		g, endpoints := start(t, proxy.Options{}), echoes(t, 3)
		g.client = g.newClient(client, nil)
		change := func(i int) {
			b := endpoint.spokenBy(named(fmt.Sprint("backend-", i/4), endpoints[i%3]))
			g.serve(to(b), under(fmt.Sprint("/other-", i), to(b)))
		}
		change(0)

		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		defer load.Wait()
		defer stop()
		for range 8 {
			load.Go(func() {
				for ctx.Err() == nil {
					// No client repeats a POST, so no failure is hidden.
					if answer := g.try(request(http.MethodPost, "/", strings.NewReader("body"))); answer.seen().Body != "body" {
						t.Errorf("got %d %q, %v", answer.status, answer.body, answer.err)
					}
					answered.Add(1)
				}
			})
		}
		for i := range 60 {
			before := answered.Load()
			change(i)
			eventually(t, "more answers", func() bool { return answered.Load() > before+8 })
		}
	})
}

func (g *gateway) refuses() bool {
	conn, err := new(net.Dialer).DialContext(g.t.Context(), "tcp", g.address.String())
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func TestOpenRequestOutlivesItsListener(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*gateway){"removed": func(g *gateway) { g.apply() }, "shut down": func(g *gateway) { g.stop() }} {
		for _, v := range []version{http1, http2} {
			t.Run(name+" "+string(v[5:]), func(t *testing.T) {
				t.Parallel()
				release := make(chan struct{})
				g := between(t, v, v, proxy.Options{}, held(release))
				watch := g.open(request(http.MethodGet, "/", nil))
				idle := g.dial()
				expect(t, "OPTIONS", exchangeRaw(idle, "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n").status, http.StatusOK)

				end(g)
				eventually(t, "the port to close", g.refuses)
				awaitHangUp(t, idle)
				select {
				case <-g.stopped:
					t.Error("Run returned while a request was open")
				default:
				}
				close(release)
				expect(t, "the open request", string(kubetest.Must(io.ReadAll(watch))), "done")
			})
		}
	}
}

func TestShutdownCutsWhatOutlastsTheDrain(t *testing.T) {
	t.Parallel()
	options := proxy.Options{Limits: proxy.Limits{DrainTimeout: brief}}
	for name, kind := range streams {
		g := start(t, options)
		kind.serve(g, named("backend", kind.endpoint(t)))
		conn := kind.open(g)
		ping(t, conn)
		g.finalLog()
		awaitHangUp(t, conn)
		expect(t, name, g.metric("failures_total", "shutting_down"), 1)
	}

	g := between(t, http2, http2, options, held(nil))
	watch := g.open(request(http.MethodGet, "/", nil))
	g.finalLog()
	if _, err := io.ReadAll(watch); err == nil {
		t.Error("a response that was cut looks whole")
	}
	late := table.Listener{Name: "late", Protocol: table.TCP, Address: g.address}
	expect(t, "listeners refused after the end", len(g.Apply(&table.Table{Listeners: []table.Listener{late}})), 1)
}

func TestUnservedListenersHarmNoOther(t *testing.T) {
	g, busy := start(t, proxy.Options{}), freeAddress(t)
	occupant := kubetest.Must(net.ListenTCP("tcp", net.TCPAddrFromAddrPort(busy)))
	defer occupant.Close()
	all := tableOf([]table.Listener{
		{Name: "busy", Address: busy, Protocol: table.HTTP},
		{Name: "good", Address: g.address, Protocol: table.HTTP, Routes: routes(to(named("backend", echoes(t, 1)...)))},
		{Name: "clash", Address: g.address, Protocol: table.TCP},
	}...)

	unserved := g.Apply(all)
	if len(unserved) != 2 || unserved["good"] != nil || !errors.Is(unserved["busy"], syscall.EADDRINUSE) {
		t.Errorf("unserved: %v", unserved)
	}
	expect(t, "status", g.get("/").status, http.StatusOK)
	occupant.Close()
	expect(t, "the port, once it is free", g.Apply(all)["busy"], nil)
}

func TestListenersAreIsolated(t *testing.T) {
	g := start(t, proxy.Options{})
	listener := func(hostname, prefix, name string) table.Listener {
		return table.Listener{Protocol: table.HTTP, Hostname: hostname, Routes: routes(under(prefix, to(named(name, server(t, echo(name))))))}
	}
	g.apply(listener("", "/", "any"), listener("a.test", "/one", "one"), listener("a.test", "/two", "two"))
	for url, want := range map[string]string{"b.test/one": "any", "a.test/one": "one", "A.test:80/two": "two", "a.test/three": ""} {
		expect(t, url, g.get("http://"+url).seen().Name, want)
	}
}

func TestMetricsFollowTheTable(t *testing.T) {
	g, endpoints := start(t, proxy.Options{}), echoes(t, 2)
	for range 2 {
		g.serve(under("/known", to(named("backend", endpoints...))))
		g.get("/known")
	}
	g.awaitMetric(2, "requests_total", "route", "backend", "2xx")
	g.awaitMetric(2, "request_duration_seconds", "route", "backend")
	g.awaitMetric(2, "endpoints", "backend", "healthy")

	for i := range 20 {
		g.do(request(fmt.Sprint("METHOD", i), fmt.Sprintf("http://host-%d.test/%d", i, i), nil))
	}
	g.awaitMetric(20, "failures_total", "no_route")
	for _, family := range kubetest.Must(g.registry.Gather()) {
		if n := len(family.GetMetric()); n > 3 {
			t.Errorf("%s has %d series", family.GetName(), n)
		}
	}

	g.serve()
	expect(t, "what is left of the route", g.metric("requests_total", "route")+g.metric("endpoints"), 0)
}

func TestWhatShutdownCutsIsReset(t *testing.T) {
	g := between(t, http1, http1, proxy.Options{Limits: proxy.Limits{DrainTimeout: brief}}, held(nil))
	conn := g.dial()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	_, _ = conn.Read(make([]byte, 1))
	g.stop()
	_, err := io.ReadAll(conn)
	expect(t, "a response that ends with its connection was reset", errors.Is(err, syscall.ECONNRESET), true)
}
