package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func sticky(affinity table.Affinity, endpoints ...netip.AddrPort) table.Rule {
	return to(backend(table.Policy{Affinity: affinity}, endpoints...))
}

func TestNoAffinityTakesTurns(t *testing.T) {
	g, endpoints := start(t, proxy.Options{}), echoes(t, 3)
	for _, affinity := range []table.Affinity{{}, {Type: table.AffinityNone}, {Type: table.AffinityHeaderField, Name: "X-Absent"}} {
		g.serve(sticky(affinity, endpoints...))
		expect(t, fmt.Sprint(affinity), fmt.Sprint(g.spread(30)), "map[0:10 1:10 2:10]")
	}
}

func TestReplicasAgreeAndFewClientsMove(t *testing.T) {
	const clients = 250
	address := func(i int) []string { return []string{"X-Forwarded-For", fmt.Sprint("192.0.2.", i)} }
	for affinity, identify := range map[table.Affinity]func(int) []string{
		{Type: table.AffinityClientIP}:                    address,
		{Type: table.AffinityClientIPProto}:               address,
		{Type: table.AffinityClientIPPortProto}:           address,
		{Type: table.AffinityHeaderField, Name: "x-user"}: func(i int) []string { return []string{"X-User", fmt.Sprint(i)} },
		{Type: table.AffinityHTTPCookie, Name: "session"}: func(i int) []string { return []string{"Cookie", fmt.Sprint("a=b; session=", i)} },
		{Type: table.AffinityGeneratedCookie}:             func(i int) []string { return []string{"Cookie", fmt.Sprint("GCLB=", i)} },
	} {
		t.Run(string(affinity.Type), func(t *testing.T) {
			assign := func(endpoints ...netip.AddrPort) (names []string) {
				replica := start(t, proxy.Options{TrustedProxies: loopback})
				replica.serve(sticky(affinity, endpoints...))
				for i := range clients {
					names = append(names, replica.get("/", identify(i)...).seen().Name)
				}
				return names
			}
			e := echoes(t, 4)
			before := assign(e...)
			expect(t, "another replica agrees", slices.Equal(assign(e[3], e[1], e[0], e[2]), before), true)

			moved := 0
			for i, after := range assign(e[:3]...) {
				if after != before[i] {
					moved++
					expect(t, "former endpoint of a client that moved", before[i], "3")
				}
			}
			// Six standard deviations each way from a quarter.
			if moved < 21 || moved > 104 {
				t.Errorf("%d of %d clients moved when one of 4 endpoints left", moved, clients)
			}
		})
	}
}

func TestAffinityByHost(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(sticky(table.Affinity{Type: table.AffinityHeaderField, Name: "host"}, echoes(t, 3)...))
	expect(t, "endpoints of one host", len(g.spread(6)), 1)
	names := map[string]bool{}
	for i := range 30 {
		names[g.get(fmt.Sprintf("http://host-%d.test/", i)).seen().Name] = true
	}
	expect(t, "hosts are spread", len(names) > 1, true)
}

func TestAffinityByTheConnectionsAddress(t *testing.T) {
	var talkers []netip.AddrPort
	for i := range 3 {
		talkers = append(talkers, tcpServer(t, func(conn *net.TCPConn) { fmt.Fprint(conn, i) }))
	}
	endpoints := echoes(t, 3)
	for affinity, byPort := range map[table.AffinityType]bool{
		table.AffinityClientIP: false, table.AffinityClientIPProto: false, table.AffinityClientIPPortProto: true,
	} {
		g, policy := start(t, proxy.Options{}), table.Policy{Affinity: table.Affinity{Type: affinity}}
		g.serve(to(backend(policy, endpoints...)))
		overHTTP := map[string]bool{}
		for i := range 30 {
			conn := g.dial()
			ask := func() string {
				return exchangeRaw(conn, fmt.Sprintf("GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.%d\r\n\r\n", i)).seen().Name
			}
			name := ask()
			expect(t, "the same connection's next endpoint", ask(), name)
			overHTTP[name] = true
		}
		expect(t, string(affinity)+" spreads one address's requests", len(overHTTP) > 1, byPort)

		g.serveTCP(backend(policy, talkers...))
		overTCP := map[string]bool{}
		for range 30 {
			overTCP[string(kubetest.Must(io.ReadAll(g.dial())))] = true
		}
		expect(t, string(affinity)+" spreads one address's streams", len(overTCP) > 1, byPort)
	}
}

func TestCookieIsSetOnceAndSaysNothing(t *testing.T) {
	g, endpoints := start(t, proxy.Options{}), echoes(t, 3)
	for want, affinity := range map[string]table.Affinity{
		"GCLB=; Path=/; HttpOnly":                {Type: table.AffinityGeneratedCookie},
		"GCLB=; Path=/; Max-Age=60; HttpOnly":    {Type: table.AffinityGeneratedCookie, CookieTTL: time.Minute},
		"session=; Path=/; Max-Age=60; HttpOnly": {Type: table.AffinityHTTPCookie, Name: "session", CookieTTL: time.Minute},
	} {
		g.serve(sticky(affinity, endpoints...))
		values := map[string]bool{}
		for range 10 {
			first := g.get("/")
			cookie := kubetest.Must(http.ParseSetCookie(first.header.Get("Set-Cookie")))
			pair := cookie.Name + "=" + cookie.Value
			values[cookie.Value], cookie.Value = true, ""
			expect(t, "attributes", cookie.String(), want)
			expect(t, "requests that stay", g.spread(5, "Cookie", pair)[first.seen().Name], 5)
			expect(t, "a second cookie", g.get("/", "Cookie", pair).header.Get("Set-Cookie"), "")
		}
		expect(t, "different cookies among 10 clients of 3 endpoints", len(values), 10)
	}
}

func TestApplicationsOwnCookieIsLeftAlone(t *testing.T) {
	g := start(t, proxy.Options{})
	g.serve(sticky(table.Affinity{Type: table.AffinityHTTPCookie, Name: "session"}, server(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=mine")
	})))
	expect(t, "cookies", fmt.Sprint(g.get("/").header["Set-Cookie"]), "[session=mine]")
}
