package proxy_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/gateway/filter"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// filters takes a route's filters as YAML.
func filters(t testing.TB, specs ...string) (all table.Filters) {
	for _, text := range specs {
		spec := new(gatewayv1.HTTPRouteFilter)
		expect(t, text, yaml.UnmarshalStrict([]byte(text), spec) == nil && filter.Add(&all, spec), true)
	}
	return all
}

func TestRedirect(t *testing.T) {
	g := start(t, proxy.Options{})
	for _, c := range []struct {
		port           uint16
		redirect, want string
	}{
		{80, "{hostname: other.test}", "302 http://other.test/old/x?q"},
		{8080, "{statusCode: 308}", "308 http://example.test:8080/old/x?q"},
		{8080, "{scheme: https}", "302 https://example.test/old/x?q"},
		{80, "{scheme: https, port: 8443}", "302 https://example.test:8443/old/x?q"},
		{8080, "{port: 80}", "302 http://example.test/old/x?q"},
		{80, "{path: {replaceFullPath: /new}}", "302 http://example.test/new?q"},
		{80, "{path: {replacePrefixMatch: /new}}", "302 http://example.test/new/x?q"},
	} {
		rule := under("/old", table.Rule{Filters: filters(t, "requestRedirect: "+c.redirect)})
		g.apply(table.Listener{Protocol: table.HTTP, Port: c.port, Routes: routes(rule)})
		answer := g.get("http://example.test:1234/old/x?q")
		expect(t, "redirect", fmt.Sprint(answer.status, " ", answer.header.Get("Location")), c.want)
	}
}

func TestRewrite(t *testing.T) {
	g, b := start(t, proxy.Options{}), named("backend", echoes(t, 1)...)
	for _, c := range []struct{ path, prefix, replacement, want string }{
		{"/foo/bar?q", "/foo", "/xyz", "/xyz/bar?q"},
		{"/foo/bar", "/foo/", "/xyz/", "/xyz/bar"},
		{"/foo", "/foo", "/xyz", "/xyz"},
		{"/foo/", "/foo", "/xyz", "/xyz/"},
		{"/foo/bar", "/foo", "", "/bar"},
		{"/foo", "/foo", "/", "/"},
		{"/bar", "/", "/xyz", "/xyz/bar"},
		{"/foo/a%2Fb", "/foo", "/x y\r\n", "/x%20y%0D%0A/a%2Fb"},
	} {
		rule := under(c.prefix, to(b))
		rule.Filters = filters(t, fmt.Sprintf("urlRewrite: {hostname: inner.test, path: {replacePrefixMatch: %q}}", c.replacement),
			"requestHeaderModifier: {set: [{name: host, value: overruled.test}]}")
		g.serve(rule)
		seen := g.get(c.path).seen()
		expect(t, fmt.Sprint(c), seen.Host+seen.Target, "inner.test"+c.want)
	}
}

func TestHeaderChanges(t *testing.T) {
	g := start(t, proxy.Options{})
	rule := to(named("backend", server(t, func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"X-Set", "X-Add", "X-Remove"} {
			w.Header().Set(name, "old")
		}
		echo("a")(w, r)
	})))
	both := func(spec string) table.Filters {
		return filters(t, "requestHeaderModifier: "+spec, "responseHeaderModifier: "+spec)
	}
	rule.Filters = both(`{add: [{name: x-add, value: rule}], remove: [x-remove],
  set: [{name: x-set, value: new}, {name: content-length, value: "1"}, {name: x-split, value: "a\r\nX-Remove: b"}]}`)
	rule.Backends[0].Filters = both("{add: [{name: X-ADD, value: backend}]}")
	g.serve(rule)

	answer := g.get("/", "X-Set", "old", "X-Add", "old", "X-Remove", "old")
	for side, header := range map[string]http.Header{"request": answer.seen().Header, "response": answer.header} {
		expect(t, side, fmt.Sprint(header["X-Set"], header["X-Add"], header["X-Remove"], header["X-Split"]), "[new] [old rule backend] [] []")
	}
}

func TestWeights(t *testing.T) {
	g, endpoints := start(t, proxy.Options{}), echoes(t, 3)
	g.serve(table.Rule{Backends: []table.BackendRef{
		{Backend: ref(named("most", endpoints[0])), Weight: 70},
		{Backend: ref(named("some", endpoints[1])), Weight: 20},
		{Backend: ref(named("none", endpoints[2]))},
		{Weight: 10},
	}})
	counts := g.spread(200)
	for name, want := range map[string]int{"0": 140, "1": 40, "": 20} {
		if got := counts[name]; got < want-5 || got > want+5 {
			t.Errorf("%q got %d requests, want about %d", name, got, want)
		}
	}
	expect(t, "requests without weight", counts["2"], 0)
}

func TestMirrorGetsACopyAndDelaysNothing(t *testing.T) {
	g, copies := start(t, proxy.Options{}), make(chan echoed, 2)
	stuck := server(t, func(_ http.ResponseWriter, r *http.Request) {
		copies <- echoOf("mirror", r)
		<-r.Context().Done()
	})
	rule := to(named("backend", echoes(t, 1)...))
	rule.Filters.Mirrors = []table.Mirror{{Backend: ref(named("dead", freeAddress(t)))}, {Backend: ref(named("stuck", stuck))}}
	g.serve(rule)

	for _, r := range []*http.Request{request(http.MethodPost, "/x", strings.NewReader("body")), request(http.MethodPost, "/x", unsized("body"))} {
		expect(t, "the endpoint's body", g.do(r).seen().Body, "body")
		seen := receive(t, copies)
		expect(t, "the copy", seen.Method+seen.Target+" "+seen.Body, "POST/x body")
	}
}

func TestMirrorGetsALargeBody(t *testing.T) {
	const size = 100 << 10
	g, copies := start(t, proxy.Options{}), make(chan echoed, 2)
	rule := to(named("backend", echoes(t, 1)...))
	rule.Filters.Mirrors = []table.Mirror{{Backend: ref(named("mirror", server(t, func(_ http.ResponseWriter, r *http.Request) {
		copies <- echoOf("mirror", r)
	})))}}
	g.serve(rule)
	for _, v := range []version{http1, http2} {
		g.client = g.newClient(v, nil)
		g.do(request(http.MethodPost, "/", strings.NewReader(strings.Repeat("x", size))))
		expect(t, "length of the copy from "+string(v), len(receive(t, copies).Body), size)
	}
}

func TestMirrorOfAFraction(t *testing.T) {
	var copies atomic.Int32
	g := start(t, proxy.Options{})
	mirror := named("mirror", server(t, func(http.ResponseWriter, *http.Request) { copies.Add(1) }))
	rule := to(named("backend", echoes(t, 1)...))
	rule.Filters.Mirrors = []table.Mirror{{Backend: ref(mirror), Numerator: 1, Denominator: 4}}
	g.serve(rule)
	g.spread(100)
	g.finalLog()
	if n := copies.Load(); n < 21 || n > 29 {
		t.Errorf("%d of 100 requests were mirrored, want about 25", n)
	}
}

func TestStuckMirrorLeavesRoomForOtherNamespaces(t *testing.T) {
	g, copies := start(t, proxy.Options{Limits: proxy.Limits{DrainTimeout: brief}}), make(chan echoed, 1)
	b := named("backend", echoes(t, 1)...)
	mirrored := func(scope string, handler http.HandlerFunc) table.Rule {
		rule, mirror := under("/"+scope, to(b)), named("mirror", server(t, handler))
		mirror.ID.Scope = scope
		rule.Filters.Mirrors = []table.Mirror{{Backend: ref(mirror)}}
		return rule
	}
	g.serve(mirrored("stuck", held(nil)), mirrored("other", func(_ http.ResponseWriter, r *http.Request) { copies <- echoOf("other", r) }))
	for range 300 {
		g.get("/stuck")
	}
	g.get("/other")
	expect(t, "the copy", receive(t, copies).Target, "/other")
}

func TestCORS(t *testing.T) {
	g := start(t, proxy.Options{})
	rule := to(named("backend", server(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	})))
	rule.Filters = filters(t, `cors: {allowOrigins: ["https://app.test:443", "https://*.example.test"],
  allowMethods: ["*"], allowHeaders: [a, b], allowCredentials: true, maxAge: 60}`)
	g.serve(rule)

	for origin, allowed := range map[string]bool{
		"https://app.test": true, "https://a.b.example.test": true, "http://app.test": false,
		"https://example.test": false, "https://a.example.test:8443": false, "https://a.example.test.other.test": false,
	} {
		want := ""
		if allowed {
			want = origin
		}
		expect(t, origin, g.get("/", "Origin", origin).header.Get("Access-Control-Allow-Origin"), want)
	}
	preflight := g.do(request(http.MethodOptions, "/", nil, "Origin", "https://app.test", "Access-Control-Request-Method", "PUT"))
	expect(t, "status", preflight.status, http.StatusNoContent)
	for name, want := range map[string]string{"Allow-Methods": "PUT", "Allow-Headers": "a, b", "Allow-Credentials": "true", "Max-Age": "60"} {
		expect(t, name, preflight.header.Get("Access-Control-"+name), want)
	}
}
