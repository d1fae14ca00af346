package proxy_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// failing answers 500 for as long as it is broken.
func failing(t *testing.T, broken *atomic.Bool) netip.AddrPort {
	return server(t, func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		echo("mended")(w, r)
	})
}

func broken() *atomic.Bool {
	flag := new(atomic.Bool)
	flag.Store(true)
	return flag
}

// awaitEjected sends requests until so many endpoints are out, and returns how many of them failed.
func (g *gateway) awaitEjected(want float64) (failed int) {
	g.t.Helper()
	eventually(g.t, "an ejection", func() bool {
		failed += g.spread(1)[""]
		return g.metric("ejected_endpoints") == want
	})
	return failed
}

func TestFailingEndpointIsEjectedAndTriedAgain(t *testing.T) {
	t.Parallel()
	g, flag := start(t, proxy.Options{}), broken()
	g.serve(to(named("backend", append(echoes(t, 2), failing(t, flag))...)))
	expect(t, "failures before the ejection", g.awaitEjected(1), 5)
	// It is tried again with one request when its time is up, which a slow run could see.
	if counts := g.spread(60); counts[""] > int(g.metric("ejections_total"))-1 {
		t.Errorf("the answers came from %v", counts)
	}
	flag.Store(false)
	eventually(t, "the endpoint to be used again", func() bool { return g.spread(1)["mended"] > 0 })
}

func TestLastEndpointsAreNotEjected(t *testing.T) {
	for _, n := range []int{1, 3} {
		g, flag := start(t, proxy.Options{}), broken()
		var endpoints []netip.AddrPort
		for range n {
			endpoints = append(endpoints, failing(t, flag))
		}
		g.serve(to(named("backend", endpoints...)))
		g.spread(100)
		expect(t, "ejections", g.metric("ejections_total"), 0)
		flag.Store(false)
		expect(t, "answers", fmt.Sprint(g.spread(6)), "map[mended:6]")
	}
}

func TestMostEndpointsAreEjectedOnlyOnMoreEvidence(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", failing(t, broken()), failing(t, broken()), server(t, echo("sound")))))
	if failed := g.awaitEjected(2); failed < 5+25 {
		t.Errorf("two of three were out after %d failures", failed)
	}
}

func TestEjectedEndpointIsBetterThanNone(t *testing.T) {
	g, flag := start(t, proxy.Options{}), broken()
	ejected := failing(t, flag)
	g.serve(to(named("backend", ejected, server(t, echo("sound")))))
	g.awaitEjected(1)
	flag.Store(false)
	g.serve(to(named("backend", ejected)))
	expect(t, "answer", g.get("/").seen().Name, "mended")
}

func TestSlowEndpointGetsLess(t *testing.T) {
	var (
		clients        sync.WaitGroup
		stuck, settled atomic.Int32
	)
	release := make(chan struct{})
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", append(echoes(t, 2), server(t, func(http.ResponseWriter, *http.Request) {
		stuck.Add(1)
		settled.Add(1)
		<-release
	}))...)))
	for i := range int32(60) {
		clients.Go(func() {
			if g.try(request(http.MethodGet, "/", nil)).seen().Name != "" {
				settled.Add(1)
			}
		})
		eventually(t, "the request to be answered or stuck", func() bool { return settled.Load() > i })
	}
	expect(t, "requests that the slow endpoint got", stuck.Load(), 1)
	close(release)
	clients.Wait()
}

// freezer relays to an endpoint until it is frozen. From then on it takes bytes, and passes none on.
func freezer(t *testing.T, to netip.AddrPort, frozen *atomic.Bool) netip.AddrPort {
	pass := func(to, from net.Conn) {
		defer to.Close()
		for part := make([]byte, 4096); ; {
			n, err := from.Read(part)
			if err != nil {
				return
			}
			if !frozen.Load() {
				_, _ = to.Write(part[:n])
			}
		}
	}
	return tcpServer(t, func(conn *net.TCPConn) {
		if onward, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(to)); err == nil {
			go pass(conn, onward)
			pass(onward, conn)
		}
	})
}

// expectNoticed sends requests until one meets an endpoint that has just gone silent. Clients give up after 30 s, and
// the kernel after 60.
func (g *gateway) expectNoticed() {
	g.t.Helper()
	eventually(g.t, "a request to be sent again", func() bool {
		expect(g.t, "failures", g.spread(1)[""], 0)
		return g.metric("retries_total") > 0
	})
	expect(g.t, "it was ejected", g.metric("ejections_total") > 0, true)
}

func TestSilentHTTP2EndpointIsNoticed(t *testing.T) {
	t.Parallel()
	var frozen atomic.Bool
	g := start(t, proxy.Options{})
	g.serve(to(http2.spokenBy(named("backend", append(echoes(t, 2), freezer(t, server(t, echo("frozen")), &frozen))...))))
	eventually(t, "a connection", func() bool { return g.spread(1)["frozen"] > 0 })
	frozen.Store(true)
	g.expectNoticed()
}

func TestSlowAnswerIsNoSilence(t *testing.T) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		t.Run(string(v[5:]), func(t *testing.T) {
			t.Parallel()
			slow := func(w http.ResponseWriter, r *http.Request) {
				time.Sleep(4 * time.Second) // Silence is reported after less.
				echo("slow")(w, r)
			}
			g := start(t, proxy.Options{Limits: proxy.Limits{ConnectTimeout: waitLimit}})
			g.serve(to(v.spokenBy(named("backend", server(t, slow), server(t, slow)))))
			expect(t, "answer", g.get("/").seen().Name, "slow")
			expect(t, "ejections", g.metric("ejections_total"), 0)
		})
	}
}

func TestEndpointOnASilentNodeIsUsedWhileItAnswers(t *testing.T) {
	t.Parallel()
	g, pod := start(t, proxy.Options{}), newServer(t, echo("pod"), nil)
	g.serve(to(&table.Backend{
		ID:        table.BackendID{Name: "backend"},
		Endpoints: []table.Endpoint{{Address: addressOf(pod.Listener), NodeUnknown: true}},
	}))
	expect(t, "answer", g.get("/").seen().Name, "pod")
	pod.Close()
	g.awaitMetric(1, "endpoints", "unhealthy")
}

func TestOverloadEjectsNobody(t *testing.T) {
	overloaded := func() netip.AddrPort {
		var requests atomic.Int32
		return server(t, func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1)%10 != 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	}
	g := start(t, proxy.Options{})
	g.serve(to(named("backend", overloaded(), overloaded(), overloaded())))
	g.spread(300)
	expect(t, "ejections", g.metric("ejections_total"), 0)
}

func TestEndpointIsEjectedThoughClientsGiveUpFirst(t *testing.T) {
	t.Parallel()
	for _, v := range []version{http1, http2} {
		gaveUp := make(chan struct{})
		g := start(t, proxy.Options{Dial: func(context.Context, string, string) (net.Conn, error) {
			<-gaveUp
			return nil, context.DeadlineExceeded
		}})
		rule := to(v.spokenBy(named("backend", freeAddress(t))))
		rule.Timeouts.Request = brief / 10
		g.serve(rule)
		expect(t, "status", g.get("/").status, http.StatusGatewayTimeout)
		close(gaveUp)
		g.awaitMetric(1, "ejections_total")
	}
}

func TestHungEndpointIsEjectedWithoutATimeout(t *testing.T) {
	t.Parallel()
	g, arrived := start(t, proxy.Options{}), make(chan struct{})
	hung := server(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	})
	g.serve(to(named("backend", hung)))
	var clients []net.Conn
	for range 5 {
		clients = append(clients, g.dial())
		fmt.Fprint(clients[len(clients)-1], plainRequest)
		receive(t, arrived)
	}
	g.serve(to(named("backend", hung, server(t, echo("sound")))))
	for _, conn := range clients {
		time.AfterFunc(time.Second, func() { conn.Close() })
	}
	g.awaitMetric(1, "ejections_total")
}

func TestLostConnectionToTheOnlyEndpointIsReplaced(t *testing.T) {
	t.Parallel()
	var frozen, dialled atomic.Bool
	pod := server(t, echo("pod"))
	first := freezer(t, pod, &frozen)
	g := start(t, proxy.Options{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if !dialled.Swap(true) {
			address = first.String()
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}})
	rule := to(http2.spokenBy(named("backend", pod)))
	g.serve(rule)
	expect(t, "answer", g.get("/").seen().Name, "pod")
	frozen.Store(true)
	rule.Timeouts.Request = 5 * brief
	g.serve(rule)
	eventually(t, "an answer", func() bool { return g.get("/").seen().Name == "pod" })
}
