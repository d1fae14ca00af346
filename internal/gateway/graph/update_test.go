package graph_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// restarted returns a copy of the cluster, with a replica that has started from what this one saved.
func (w *world) restarted() *world {
	w.update()
	next := w.replica()
	next.graph, next.given = graph.New(w.Addressing), maps.Clone(w.objects)
	next.graph.Restore(w.now, w.graph.TakeAll())
	return next
}

// change adds, edits or deletes one object. There are few names, so that objects meet.
func (w *world) change(random *rand.Rand) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	namespace := func() string { return pick("a", "a", "b", "c") }
	name, before := namespace()+"/"+pick("x", "z"), maps.Clone(w.objects)
	hostname := func() string { return pick("a.test", "b.test", "x.a.test", `"*.test"`, `"*.a.test"`) }
	listener := func(name string) string {
		return fmt.Sprintf(`{name: %s, port: %s, hostname: %s, %s, allowedRoutes: {namespaces: {from: %s, selector: {matchLabels: {in: "1"}}}}}`,
			name, pick("80", "80", "443"), pick("null", "null", hostname()),
			pick("protocol: HTTP", "protocol: HTTP", "protocol: HTTP", "protocol: TCP", "protocol: TLS, tls: {mode: Passthrough}", "protocol: HTTPS, tls: {certificateRefs: [{name: x}]}"),
			pick("All", "All", "Same", "Selector"))
	}
	route := fmt.Sprintf(`spec: {parentRefs: [{namespace: %s, name: x}, {kind: %s, namespace: %s, name: %s}], hostnames: [%s],
		rules: [{backendRefs: [{namespace: %s, name: %s, port: 80}]}]}`,
		namespace(), pick("Gateway", "ListenerSet"), namespace(), pick("x", "z"), pick("", hostname(), hostname()+","+hostname()), namespace(), pick("x", "z"))
	target := fmt.Sprintf(`spec: {targetRef: {kind: Service, namespace: %s, name: %s}, default: {%%s}}`, namespace(), pick("x", "z"))

	makers := []func() graph.Object{
		func() graph.Object {
			return add[gatewayv1.GatewayClass](w, "/other", `spec: {controllerName: `+pick(graph.ControllerName, "example.com/other")+`}`)
		},
		func() graph.Object {
			return add[gatewayv1.Gateway](w, name, fmt.Sprintf(`spec: {gatewayClassName: %s, listeners: [%s, %s], allowedListeners: {namespaces: {from: %s}}}`,
				pick("ours", "ours", "other"), listener("one"), listener("two"), pick("All", "Same")))
		},
		func() graph.Object {
			return add[gatewayv1.ListenerSet](w, name, fmt.Sprintf(`spec: {parentRef: {namespace: %s, name: x}, listeners: [%s]}`, namespace(), listener("one")))
		},
		func() graph.Object { return add[gatewayv1.HTTPRoute](w, name, route) },
		func() graph.Object { return add[gatewayv1.HTTPRoute](w, name+"2", route) },
		func() graph.Object { return add[gatewayv1.GRPCRoute](w, name, route) },
		func() graph.Object { return add[gatewayv1.TLSRoute](w, name, route) },
		func() graph.Object {
			return add[gatewayv1.TCPRoute](w, name, `spec: {parentRefs: [{namespace: `+namespace()+`, name: x}], rules: [{backendRefs: [{name: x, port: 80}]}]}`)
		},
		func() graph.Object {
			return add[corev1.Service](w, name, fmt.Sprintf(`spec: {type: %s, loadBalancerClass: holdfast.dev/gateway, ports: [{port: %s}]}`,
				pick("ClusterIP", "ClusterIP", "LoadBalancer"), pick("80", "80", "81")))
		},
		func() graph.Object {
			return add[discoveryv1.EndpointSlice](w, name, fmt.Sprintf(`{metadata: {labels: {kubernetes.io/service-name: "%s"}}, addressType: IPv4,
				ports: [{port: 80}], endpoints: [{addresses: [10.0.0.%d], conditions: {ready: %s}}]}`, pick("x", "z"), random.IntN(3), pick("true", "true", "false")))
		},
		func() graph.Object {
			return add[gatewayv1.ReferenceGrant](w, name, `spec: {to: [{kind: Service}], from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: `+namespace()+`}]}`)
		},
		func() graph.Object {
			return add[corev1.Namespace](w, "/"+namespace(), `metadata: {labels: {in: "`+pick("0", "1")+`"}}`)
		},
		func() graph.Object { return w.secret(name, strings.Trim(hostname(), `"`)) },
		func() graph.Object {
			return add[v1alpha1.LBPolicy](w, name, fmt.Sprintf(target, pick("timeoutSec: 1", "healthCheck: {}")))
		},
		func() graph.Object {
			return add[networkingv1.GCPBackendPolicy](w, name, fmt.Sprintf(target, pick("timeoutSec: 2", "securityPolicy: office")))
		},
		func() graph.Object { return add[networkingv1.HealthCheckPolicy](w, name, fmt.Sprintf(target, "")) },
		func() graph.Object {
			return add[gatewayv1.BackendTLSPolicy](w, name, fmt.Sprintf(`spec: {targetRefs: [{kind: Service, name: %s}], validation: {hostname: a.test, %s}}`,
				pick("x", "z"), pick("wellKnownCACertificates: System", "caCertificateRefs: [{kind: ConfigMap, name: absent}]")))
		},
	}
	obj := makers[random.IntN(len(makers))]()
	old := before[graph.RefOf(obj)]
	switch choice := random.IntN(5); {
	case choice == 0:
		w.remove(obj)
	case choice > 1 && old != nil:
		obj.SetUID(old.GetUID())
		obj.SetCreationTimestamp(old.GetCreationTimestamp())
		obj.SetGeneration(old.GetGeneration() + 1)
		if status := reflect.ValueOf(obj).Elem().FieldByName("Status"); status.IsValid() {
			status.Set(reflect.ValueOf(old).Elem().FieldByName("Status"))
		}
	}
}

func sameTable(x, y *table.Table) bool {
	return reflect.DeepEqual(x.Listeners, y.Listeners) && slices.EqualFunc(x.Backends, y.Backends, func(x, y *table.Backend) bool { return reflect.DeepEqual(x, y) })
}

// TestUpdatesEqualABuildFromNothing writes only the statuses, and saves only the objects, that the updates name.
func TestUpdatesEqualABuildFromNothing(t *testing.T) {
	var routes, backends int
	for seed := range uint64(12) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld()
		if seed%3 == 0 {
			w = newPoolWorld("192.0.2.0/30")
		}
		saved := map[graph.Ref]graph.Saved{}
		for step := range 120 {
			for range 1 + random.IntN(4) {
				w.change(random)
			}
			for round, wrote := 0, true; wrote; round++ {
				if wrote = false; round > 10 {
					t.Fatalf("seed %d, step %d: the statuses never settle", seed, step)
				}
				for _, ref := range w.update().Restated {
					if updated := (graph.Statuses{Graph: w.graph}).Of(ref); updated != nil {
						w.put(updated)
						wrote = true
					}
				}
			}
			for _, change := range w.graph.TakeUnsaved() {
				if saved[change.Ref] = change; change.Object == nil {
					delete(saved, change.Ref)
				}
			}

			got, fresh := w.update().Table, w.replica()
			switch {
			case !sameTable(got, fresh.update().Table):
				t.Fatalf("seed %d, step %d: the table is\n%+v\nand from nothing it is\n%+v", seed, step, got, fresh.update().Table)
			case fresh.writeStatuses() > 0:
				t.Fatalf("seed %d, step %d: a new leader has statuses to write", seed, step)
			case !sameTable(got, graph.New(w.Addressing).Restore(w.now, slices.Collect(maps.Values(saved))).Table):
				t.Fatalf("seed %d, step %d: what was saved makes another table", seed, step)
			}
			for _, l := range got.Listeners {
				routes += len(l.Routes) + len(l.Streams)
			}
			backends += len(got.Backends)
		}

		clear(w.objects)
		w.update()
		expect(t, "what is left of an empty cluster", w.graph.Size(), graph.New(w.Addressing).Size())
	}
	if routes < 3000 || backends < 3000 {
		t.Errorf("only %d routes and %d backends were compared", routes, backends)
	}
}

func TestOnlyWhatIsUsedIsSaved(t *testing.T) {
	w := newPolicyWorld()
	w.service("apps/unused")
	w.secret("apps/unused", "a.test")
	w.update()
	var saved []string
	for _, s := range w.graph.TakeAll() {
		saved = append(saved, s.Ref.String())
	}
	slices.Sort(saved)
	expect(t, "saved", saved, []string{"EndpointSlice apps/web", "Gateway apps/main", "GatewayClass /ours", "HTTPRoute apps/r", "Service apps/web"})
	w.service("apps/unused")
	w.update()
	expect(t, "changes to save", len(w.graph.TakeUnsaved()), 0)
}

func newCrowd(routes int) *world {
	w := newWorld()
	w.secret("apps/a", "a.test")
	w.gateway("apps/main", open+","+secure("a", "a.test"))
	for i := range routes {
		namespace := fmt.Sprint("tenant", i/10)
		w.service(namespace + "/web")
		add[gatewayv1.HTTPRoute](w, fmt.Sprint(namespace, "/r", i), fmt.Sprintf(`spec: {%s, hostnames: [r%d.test], rules: [%s]}`, parentRef("apps/main"), i, toWeb))
	}
	return w
}

func TestWhatIsUnchangedKeepsItsPointer(t *testing.T) {
	w := newCrowd(30)
	slice := w.objects[ref("EndpointSlice", "tenant1/web")].(*discoveryv1.EndpointSlice)
	for _, c := range []struct {
		name             string
		change           func()
		routes, backends int // new pointers
		restated         int // routes
	}{
		{"an endpoint", func() {
			edit(w, slice, func(s *discoveryv1.EndpointSlice) { s.Endpoints[0].Addresses[0] = "10.0.0.2" })
		}, 0, 1, 0},
		{"a route", func() { w.site("tenant0/new", "apps/main", "new.test", "/") }, 1, 0, 1},
		{"a certificate", func() { w.secret("apps/a", "a.test") }, 0, 0, 0},
		{"a policy", func() {
			add[v1alpha1.LBPolicy](w, "tenant0/p", `spec: {targetRef: {kind: Service, name: web}, default: {timeoutSec: 1}}`)
		}, 0, 1, 10},
		{"a listener", func() {
			edit(w, w.objects[ref("Gateway", "apps/main")].(*gatewayv1.Gateway), func(g *gatewayv1.Gateway) { g.Spec.Listeners[1].Port++ })
		}, 0, 0, 31},
		{"a Service that is not used", func() { w.service("apps/unused") }, 0, 0, 0},
	} {
		before := w.update().Table
		c.change()
		after := w.update()
		expect(t, c.name+": new routes", countNew(before.Listeners[0].Routes, after.Table.Listeners[0].Routes), c.routes)
		expect(t, c.name+": new backends", countNew(before.Backends, after.Table.Backends), c.backends)
		restated := map[graph.Ref]bool{}
		for _, ref := range after.Restated {
			if ref.Kind == "HTTPRoute" {
				restated[ref] = true
			}
		}
		expect(t, c.name+": statuses of routes to check", len(restated), c.restated)
	}
}

func countNew[T comparable](before, after []T) int {
	return len(slices.DeleteFunc(slices.Clone(after), func(x T) bool { return slices.Contains(before, x) }))
}

// BenchmarkUpdate has 5,000 routes in 500 namespaces.
func BenchmarkUpdate(b *testing.B) {
	w := newCrowd(5000)
	w.update()
	for _, changed := range []graph.Ref{ref("EndpointSlice", "tenant1/web"), ref("HTTPRoute", "tenant1/r10"), ref("Gateway", "apps/main")} {
		b.Run(string(changed.Kind), func(b *testing.B) {
			b.ReportAllocs()
			for versions, i := []graph.Object{nil, w.objects[changed]}, 0; b.Loop(); i++ {
				w.graph.Update(w.now, map[graph.Ref]graph.Object{changed: versions[i%2]})
			}
			w.graph.Update(w.now, map[graph.Ref]graph.Object{changed: w.objects[changed]})
		})
	}
}
