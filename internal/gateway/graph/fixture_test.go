package graph_test

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A world is a cluster in which each object is younger than those added before it, and a replica that follows it.
type world struct {
	Addressing graph.Addressing
	objects    map[graph.Ref]graph.Object
	count      int
	now        time.Time

	graph *graph.Graph
	// given is what the graph has seen.
	given map[graph.Ref]graph.Object
}

// newWorld has our class, and the Service apps/web with one endpoint on port 80.
func newWorld() *world {
	w := &world{objects: map[graph.Ref]graph.Object{}, now: epoch}
	add[gatewayv1.GatewayClass](w, "/ours", `spec: {controllerName: holdfast.dev/gateway}`)
	w.service("apps/web")
	return w
}

// add takes a namespace/name, and the object as YAML.
func add[T any, P interface {
	*T
	metav1.Object
}](w *world, name, text string) P {
	obj := P(kubetest.Parse[T](text))
	w.count++
	namespace, name, _ := strings.Cut(name, "/")
	obj.SetNamespace(namespace)
	obj.SetName(name)
	obj.SetUID(types.UID(fmt.Sprint(w.count)))
	obj.SetGeneration(7)
	obj.SetCreationTimestamp(metav1.NewTime(epoch.Add(time.Duration(w.count) * time.Second)))
	w.put(obj)
	return obj
}

func (w *world) put(obj graph.Object)    { w.objects[graph.RefOf(obj)] = obj }
func (w *world) remove(obj graph.Object) { delete(w.objects, graph.RefOf(obj)) }

func ref(kind graph.Kind, name string) graph.Ref {
	namespace, name, _ := strings.Cut(name, "/")
	return graph.Ref{Kind: kind, NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}
}

// current returns an object as it is now.
func current[P graph.Object](w *world, obj P) P { return w.objects[graph.RefOf(obj)].(P) }

// edit makes the next generation of an object.
func edit[P interface {
	graph.Object
	DeepCopy() P
}](w *world, obj P, change func(P)) P {
	obj = current(w, obj).DeepCopy()
	change(obj)
	obj.SetGeneration(obj.GetGeneration() + 1)
	w.put(obj)
	return obj
}

// update tells the graph what has changed.
func (w *world) update() graph.Result {
	if w.graph == nil {
		w.graph, w.given = graph.New(w.Addressing), nil
	}
	changes := map[graph.Ref]graph.Object{}
	for _, objects := range []map[graph.Ref]graph.Object{w.objects, w.given} {
		for ref := range objects {
			if w.objects[ref] != w.given[ref] {
				changes[ref] = w.objects[ref]
			}
		}
	}
	w.given = maps.Clone(w.objects)
	return w.graph.Update(w.now, changes)
}

// replica returns a copy of the cluster, with a replica that starts from nothing.
func (w *world) replica() *world {
	return &world{Addressing: w.Addressing, objects: maps.Clone(w.objects), count: w.count, now: w.now}
}

// writeStatuses does as a leader does, until there is nothing left to write. It returns how many it wrote.
func (w *world) writeStatuses() (writes int) {
	for range 10 {
		s, before := w.statuses(), writes
		for _, ref := range s.Refs() {
			if updated := s.Of(ref); updated != nil {
				w.put(updated)
				writes++
			}
		}
		if writes == before {
			return writes
		}
	}
	panic("the statuses never settle")
}

func routeStatus[P graph.Object](s graph.Statuses, route P) P {
	updated, _ := s.Route(route).(P)
	return updated
}

func (w *world) service(name string) {
	service := add[corev1.Service](w, name, `spec: {ports: [{port: 80}]}`)
	add[discoveryv1.EndpointSlice](w, name, `{metadata: {labels: {kubernetes.io/service-name: `+service.Name+`}},
		addressType: IPv4, ports: [{port: 8080}], endpoints: [{addresses: [10.0.0.1]}]}`)
}

func (w *world) gateway(name, listeners string) *gatewayv1.Gateway {
	return add[gatewayv1.Gateway](w, name, `spec: {gatewayClassName: ours, listeners: [`+listeners+`]}`)
}

// open is a listener that takes routes from anywhere.
const open = `{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}`

// route adds an HTTPRoute to the Gateway apps/main.
func (w *world) route(name, rules string) *gatewayv1.HTTPRoute {
	return add[gatewayv1.HTTPRoute](w, name, `spec: {parentRefs: [{namespace: apps, name: main}], rules: [`+rules+`]}`)
}

func (w *world) statuses() graph.Statuses {
	w.update()
	return graph.Statuses{Graph: w.graph, Now: metav1.NewTime(epoch)}
}

func (w *world) listeners() []table.Listener { return w.update().Table.Listeners }

// remarkable sums up the conditions that say more than that all is well.
func remarkable(conditions []metav1.Condition) string {
	var parts []string
	for _, c := range conditions {
		if c.Status != metav1.ConditionTrue || !strings.HasSuffix(c.Type, c.Reason) {
			parts = append(parts, fmt.Sprintf("%s=%s:%s", c.Type, c.Status, c.Reason))
		}
	}
	return strings.Join(parts, " ")
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// backend is nil for a reference that does not resolve.
func (w *world) backend(ref table.BackendRef) *table.Backend {
	for _, b := range w.update().Table.Backends {
		if b.ID == ref.Backend {
			return b
		}
	}
	return nil
}

func addresses(b *table.Backend) (all []netip.AddrPort) {
	for _, e := range b.Endpoints {
		all = append(all, e.Address)
	}
	return all
}
