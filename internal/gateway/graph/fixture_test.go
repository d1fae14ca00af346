package graph_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// A world is a cluster in which each object is younger than those added before it.
type world struct {
	graph.Objects
	graph.Builder
	count int
}

// newWorld has our class, and the Service apps/web with one endpoint on port 80.
func newWorld() *world {
	w := new(world)
	add(w, &w.GatewayClasses, "/ours", `spec: {controllerName: holdfast.dev/gateway}`)
	w.service("apps/web")
	return w
}

// add takes a namespace/name, and the object as YAML.
func add[T any, P interface {
	*T
	metav1.Object
}](w *world, to *[]P, name, text string) P {
	obj := P(kubetest.Parse[T](text))
	w.count++
	namespace, name, _ := strings.Cut(name, "/")
	obj.SetNamespace(namespace)
	obj.SetName(name)
	obj.SetUID(types.UID(fmt.Sprint(w.count)))
	obj.SetGeneration(7)
	obj.SetCreationTimestamp(metav1.NewTime(epoch.Add(time.Duration(w.count) * time.Second)))
	*to = append(*to, obj)
	return obj
}

func (w *world) service(name string) {
	service := add(w, &w.Services, name, `spec: {ports: [{port: 80}]}`)
	add(w, &w.EndpointSlices, name, `{metadata: {labels: {kubernetes.io/service-name: `+service.Name+`}},
		addressType: IPv4, ports: [{port: 8080}], endpoints: [{addresses: [10.0.0.1]}]}`)
}

func (w *world) gateway(name, listeners string) *gatewayv1.Gateway {
	return add(w, &w.Gateways, name, `spec: {gatewayClassName: ours, listeners: [`+listeners+`]}`)
}

// open is a listener that takes routes from anywhere.
const open = `{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}`

// route adds an HTTPRoute to the Gateway apps/main.
func (w *world) route(name, rules string) *gatewayv1.HTTPRoute {
	return add(w, &w.HTTPRoutes, name, `spec: {parentRefs: [{namespace: apps, name: main}], rules: [`+rules+`]}`)
}

func (w *world) statuses() graph.Statuses {
	return graph.Statuses{Graph: w.Build(w.Objects), Now: metav1.NewTime(epoch)}
}

func (w *world) listeners() []table.Listener { return w.Build(w.Objects).Table.Listeners }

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
	for _, b := range w.Build(w.Objects).Table.Backends {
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
