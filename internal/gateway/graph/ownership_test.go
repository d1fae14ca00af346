package graph_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy/match"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// answers returns the route that gets a request or a connection, by the proxy's rules.
func (w *world) answers(port uint16, hostname, path string) string {
	var listeners match.Hosts[*match.Router[string]]
	for _, l := range w.listeners() {
		if l.Port != port {
			continue
		}
		router := listeners.Ensure(l.Hostname, func() *match.Router[string] { return new(match.Router[string]) })
		for _, r := range l.Routes {
			for _, rule := range r.Rules {
				router.Add(r.Hostnames, rule.Matches, r.Name)
			}
			for _, hostname := range append(slices.Clone(r.Hostnames), "")[:max(1, len(r.Hostnames))] {
				router.Reserve(hostname, r.Owner)
			}
		}
		for _, s := range l.Streams {
			router.Add(s.Hostnames, nil, s.Name)
		}
	}
	found, _ := cmp.Or(listeners.Best(hostname), new(match.Router[string])).Find(&match.Request{Hostname: hostname, Path: path})
	_, name, _ := strings.Cut(found.Rule, "/")
	return name
}

func http(hostname string) string {
	return `{name: http, port: 80, protocol: HTTP, hostname: ` + cmp.Or(hostname, "null") + `, allowedRoutes: {namespaces: {from: All}}}`
}

const passthrough = `{name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}, allowedRoutes: {namespaces: {from: All}}}`

func parentRef(name string) string {
	namespace, name, _ := strings.Cut(name, "/")
	return fmt.Sprintf("parentRefs: [{namespace: %s, name: %s}]", namespace, name)
}

func (w *world) site(name, parent, hostnames, prefix string) *gatewayv1.HTTPRoute {
	return add[gatewayv1.HTTPRoute](w, name, fmt.Sprintf(`spec: {%s, hostnames: [%s], rules: [{matches: [{path: {value: %s}}]}]}`, parentRef(parent), hostnames, prefix))
}

func (w *world) tlsRoute(name, hostnames string) *gatewayv1.TLSRoute {
	return add[gatewayv1.TLSRoute](w, name, fmt.Sprintf(`spec: {%s, hostnames: [%s]}`, parentRef("apps/main"), hostnames))
}

// always checks a replica before and after it has written statuses, and then one that has only those to go by.
func (w *world) always(check func(*world)) {
	check(w)
	w.writeStatuses()
	check(w)
	check(w.replica())
}

func (w *world) says(route *gatewayv1.HTTPRoute) string {
	w.writeStatuses()
	return remarkable(current(w, route).Status.Parents[0].Conditions)
}

func (w *world) listenerSays(g *gatewayv1.Gateway, n int) string {
	w.writeStatuses()
	return remarkable(current(w, g).Status.Listeners[n].Conditions)
}

const (
	routeRefused    = "Accepted=False:HostnameConflict"
	listenerRefused = routeRefused + idle + " Conflicted=True:HostnameConflict"
)

func TestAnotherGatewayCannotTakeAHostname(t *testing.T) {
	for name, c := range map[string]struct{ ownersListener, ownersRoute, listener, route, listenerSays, routeSays string }{
		"a listener for it":         {"", "shop.a.test", "shop.a.test", "", listenerRefused, routeRefused},
		"a wildcard listener":       {"", "shop.a.test", `"*.a.test"`, "", listenerRefused, ""},
		"inside the owner's":        {`"*.a.test"`, "", "shop.a.test", "", listenerRefused, ""},
		"inside a route's wildcard": {"", `"*.a.test"`, "shop.a.test", "", listenerRefused, ""},
		"the same listener":         {"shop.a.test", "", "shop.a.test", "", listenerRefused, routeRefused},
		"a longer path":             {"", "shop.a.test", "", "shop.a.test", "", routeRefused},
		"a longer path for all":     {"", "", "", "", "", routeRefused},
		"a wider route":             {"", "shop.a.test", "", `"*.test"`, "", ""},
		"a wider listener":          {"shop.a.test", "", `"*.a.test"`, "", "", ""},
		"another name":              {"", "shop.a.test", "b.test", "b.test", "", ""},
	} {
		for _, edited := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", by editing older objects: ", edited), func(t *testing.T) {
				w := newWorld()
				newcomer := func() (*gatewayv1.Gateway, *gatewayv1.HTTPRoute) {
					return w.gateway("b/main", http(c.listener)), w.site("b/r", "b/main", c.route, "/admin")
				}
				w.count = 100
				owners := w.gateway("a/main", http(c.ownersListener))
				ownersRoute := w.site("a/r", "a/main", c.ownersRoute, "/")
				w.writeStatuses()
				if edited {
					w.count = 10
				}
				g, route := newcomer()
				w.always(func(w *world) { expect(t, "the route", w.answers(80, "shop.a.test", "/admin"), "a/r") })
				expect(t, "the owner's statuses", w.listenerSays(owners, 0)+w.says(ownersRoute), "")
				expect(t, "the newcomer's listener", w.listenerSays(g, 0), c.listenerSays)
				expect(t, "the newcomer's route", w.says(route), c.routeSays)

				w.remove(owners)
				expect(t, "once the owner is gone", w.listenerSays(g, 0)+w.says(route), "")
			})
		}
	}
}

func TestPathsThatTheOwnerLacksStayItsOwn(t *testing.T) {
	w := newWorld()
	w.gateway("a/main", open)
	w.site("a/api", "a/main", "shop.test", "/api")
	w.site("a/rest", "a/main", `"*.test"`, "/static")
	w.gateway("b/main", open)
	w.site("b/all", "b/main", "", "/")
	expect(t, "the owner's wider route", w.answers(80, "shop.test", "/static"), "a/rest")
	expect(t, "another path", w.answers(80, "shop.test", "/other"), "")
	expect(t, "another name", w.answers(80, "b.example", "/other"), "b/all")
}

func TestRoutesOfARefusedListenerHoldNothing(t *testing.T) {
	w := newWorld()
	w.gateway("a/main", open)
	w.site("a/shop", "a/main", "shop.test", "/")
	w.gateway("b/main", http(`"*.test"`))
	w.site("b/blog", "b/main", "blog.test", "/")
	w.writeStatuses()
	w.site("a/blog", "a/main", "blog.test", "/")
	w.always(func(w *world) { expect(t, "the route", w.answers(80, "blog.test", "/"), "a/blog") })
}

func TestTenantsOfOneGateway(t *testing.T) {
	for name, c := range map[string]struct{ shared, first, firstNames, second, secondNames, answers, says string }{
		"a longer path":                    {"", "a", "shop.a.test", "b", "shop.a.test", "a", routeRefused},
		"inside a wildcard":                {"", "a", `"*.a.test"`, "b", "shop.a.test", "a", routeRefused},
		"a wildcard around it":             {"", "a", "shop.a.test", "b", `"*.a.test"`, "a", routeRefused},
		"the Gateway's wildcard around it": {"", "a", "shop.a.test", "apps", `"*.a.test"`, "a", ""},
		"a challenge inside a wildcard":    {"", "a", `"*.a.test"`, "apps", "shop.a.test", "apps", ""},
		"one of two names":                 {"", "a", "shop.a.test", "b", "shop.a.test, b.test", "a", "holdfast.dev/Conflicted=True:HostnameConflict"},
		"one namespace":                    {"", "a", "shop.a.test", "a", "shop.a.test", "a", ""},
		"no hostnames":                     {"", "a", "", "b", "", "b", ""},
		"a shared name":                    {"x.test, *.a.test", "a", "shop.a.test", "b", "shop.a.test", "b", ""},
		"the Gateway's own name":           {"", "apps", "shop.a.test", "b", "shop.a.test", "apps", routeRefused},
		"the Gateway's wildcard":           {"", "apps", `"*.a.test"`, "b", "shop.a.test", "b", ""},
		"a certificate's challenge ":       {"", "a", "shop.a.test", "apps", "shop.a.test", "apps", ""},
	} {
		for _, secondsAge := range []int{200, 10} {
			t.Run(fmt.Sprint(name, secondsAge), func(t *testing.T) {
				w := newWorld()
				w.gateway("apps/main", open).Annotations = map[string]string{"holdfast.dev/shared-hostnames": c.shared}
				w.count = 100
				first := w.site(c.first+"/first", "apps/main", c.firstNames, "/")
				w.writeStatuses()
				w.count = secondsAge
				second := w.site(c.second+"/second", "apps/main", c.secondNames, "/admin")
				w.always(func(w *world) {
					namespace, _, _ := strings.Cut(w.answers(80, "shop.a.test", "/admin"), "/")
					expect(t, "who answers", namespace, c.answers)
				})
				expect(t, "the first's status", w.says(first), "")
				expect(t, "the second's", w.says(second), c.says)
			})
		}
	}
}

func TestAnOlderTenantCannotAddAnothersName(t *testing.T) {
	for _, w := range []*world{newWorld(), newPoolWorld("192.0.2.1")} {
		w.gateway("apps/main", passthrough)
		older := w.tlsRoute("old/api", "old.test")
		w.tlsRoute("new/api", "new.test")
		w.update() // No status has been written yet.
		edit(w, older, func(r *gatewayv1.TLSRoute) { r.Spec.Hostnames = append(r.Spec.Hostnames, "new.test") })
		misled := w.replica()
		expect(t, "a replica that has only ages to go by", misled.answers(443, "new.test", ""), "old/api")

		w.always(func(w *world) {
			expect(t, "its own name", w.answers(443, "old.test", ""), "old/api")
			expect(t, "the other's", w.answers(443, "new.test", ""), "new/api")
		})
		conflicted := meta.FindStatusCondition(current(w, older).Status.Parents[0].Conditions, "holdfast.dev/Conflicted")
		expect(t, "the reason", conflicted.Message, "Another namespace holds tls://new.test:443, or a name that overlaps it")
		misled.objects = w.objects
		expect(t, "that replica, once the leader has written", misled.answers(443, "new.test", ""), "new/api")
	}
}

func TestAnOlderGatewayCannotBeEditedToTakeAPort(t *testing.T) {
	w := newWorld()
	older := w.gateway("b/main", `{name: a, port: 81, protocol: TCP}`)
	w.gateway("a/main", open)
	w.site("a/r", "a/main", "shop.test", "/")
	w.writeStatuses()
	edit(w, older, func(g *gatewayv1.Gateway) { g.Spec.Listeners[0].Port = 80 })
	w.always(func(w *world) { expect(t, "the route", w.answers(80, "shop.test", "/"), "a/r") })
	expect(t, "its status", w.listenerSays(older, 0), "Accepted=False:PortUnavailable"+idle)
}

func TestProxyTargetsAreHeldLikeHostnames(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", passthrough)
	older := w.tlsRoute("old/api", `"*.test"`)
	w.tlsRoute("new/api", "new.example").Annotations = map[string]string{"holdfast.dev/proxy-targets": "10.96.0.1, 0x20=new.test"}
	w.writeStatuses()
	edit(w, older, func(r *gatewayv1.TLSRoute) {
		r.Annotations = map[string]string{"holdfast.dev/proxy-targets": "::ffff:10.96.0.1,32=new.test,0x20=old,nonsense"}
	})
	w.always(func(w *world) {
		var targets [][]table.ProxyTarget
		for _, s := range w.listeners()[0].Streams {
			targets = append(targets, s.ProxyTargets)
		}
		expect(t, "targets", fmt.Sprint(targets), "[[{invalid IP 32 old}] [{10.96.0.1 0 } {invalid IP 32 new.test}]]")
	})
	expect(t, "conditions", remarkable(current(w, older).Status.Parents[0].Conditions),
		"ResolvedRefs=False:UnsupportedValue holdfast.dev/Conflicted=True:HostnameConflict")
}

func TestAnExactHostnameBeatsAWildcardOnItsListener(t *testing.T) {
	w := newWorld()
	w.gateway("apps/main", http("a.example"))
	w.site("apps/wildcard", "apps/main", `"*.example"`, "/long")
	w.site("apps/exact", "apps/main", "a.example", "/")
	expect(t, "the route", w.answers(80, "a.example", "/long"), "apps/exact")
	expect(t, "outside the listener", w.answers(80, "b.example", "/long"), "")
}

func TestAnHTTPRouteAndAGRPCRouteShareNoHostname(t *testing.T) {
	const refused = "Accepted=False:RouteKindConflict"
	for name, c := range map[string]struct{ namespace, older, newer, olderSays, newerSays string }{
		"the same":                     {"apps", "a.test", "a.test, b.test", "", refused},
		"a wildcard":                   {"apps", `"*.test"`, "a.test", "", refused},
		"none":                         {"apps", "", "", "", refused},
		"different ones":               {"apps", "a.test", "b.test", "", ""},
		"another namespace had it":     {"other", `"*.test"`, "a.test", routeRefused, ""},
		"another namespace had it all": {"other", "", "", refused, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			g := w.gateway("apps/main", open)
			w.count = 100
			newer := w.site("apps/http", "apps/main", c.newer, "/")
			w.writeStatuses()
			w.count = 10
			older := add[gatewayv1.GRPCRoute](w, c.namespace+"/grpc", fmt.Sprintf(`spec: {%s, hostnames: [%s]}`, parentRef("apps/main"), c.older))
			expect(t, "the newer", w.says(newer), c.newerSays)
			expect(t, "the older", remarkable(current(w, older).Status.Parents[0].Conditions), c.olderSays)
			want := 2 - strings.Count(c.olderSays+c.newerSays, "Accepted=False")
			expect(t, "routes served", len(w.listeners()[0].Routes), want)
			expect(t, "routes counted", int(current(w, g).Status.Listeners[0].AttachedRoutes), want)
		})
	}
}

func TestListenerSets(t *testing.T) {
	w := newWorld()
	g := add[gatewayv1.Gateway](w, "apps/main", `spec: {gatewayClassName: ours, listeners: [`+http(`"*.test"`)+`],
		allowedListeners: {namespaces: {from: Selector, selector: {matchLabels: {sets: "yes"}}}}}`)
	set := func(namespace, hostname string) *gatewayv1.ListenerSet {
		add[corev1.Namespace](w, "/"+namespace, `metadata: {labels: {sets: "yes"}}`)
		add[gatewayv1.HTTPRoute](w, namespace+"/r", `spec: {parentRefs: [{kind: ListenerSet, name: s}], rules: [{}]}`)
		return add[gatewayv1.ListenerSet](w, namespace+"/s", `spec: {parentRef: {namespace: apps, name: main}, listeners: [`+http(hostname)+`]}`)
	}
	says := func(s *gatewayv1.ListenerSet) string {
		w.writeStatuses()
		return remarkable(current(w, s).Status.Conditions)
	}
	const notValid = "Accepted=False:ListenersNotValid Programmed=False:ListenersNotValid"
	older, newer := set("old", "old.test"), set("new", "new.test")
	w.site("tenant/r", "apps/main", "tenant.test", "/")
	expect(t, "both sets", says(older)+says(newer), "")
	expect(t, "sets counted", *current(w, g).Status.AttachedListenerSets, 2)
	expect(t, "a set for the name of a route", says(set("late", "tenant.test")), notValid)

	edit(w, older, func(s *gatewayv1.ListenerSet) { s.Spec.Listeners[0].Hostname = new(gatewayv1.Hostname("new.test")) })
	w.always(func(w *world) {
		expect(t, "the newer set's name", w.answers(80, "new.test", "/"), "new/r")
		expect(t, "the route's", w.answers(80, "tenant.test", "/"), "tenant/r")
	})
	expect(t, "the edited set", says(older), notValid)

	add[corev1.Namespace](w, "/new", "")
	expect(t, "a set that is no longer allowed", says(newer), "Accepted=False:NotAllowed Programmed=False:NotAllowed")
	expect(t, "its name", w.answers(80, "new.test", "/"), "old/r")
}
