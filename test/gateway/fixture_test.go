package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

// A rig is an API server with the CRDs that HTTP needs. It has no controllers: the
// tests write EndpointSlices themselves.
type rig struct {
	*labtest.Rig
	client client.Client
}

func newRig(t *testing.T) *rig {
	labtest.NeedNamespace(t)
	// On every address of the namespace, so that it can be an endpoint too.
	r := labtest.Start(t, lab.ClusterOptions{APIServerArgs: []string{"--bind-address=0.0.0.0"}})
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), r.Cluster, "gatewayclasses", "gateways", "httproutes"))

	kinds := runtime.NewScheme()
	install := runtime.NewSchemeBuilder(scheme.AddToScheme, gatewayv1.Install, v1alpha1.AddToScheme, networkingv1.AddToScheme)
	labtest.Must(t, install.AddToScheme(kinds))
	c, err := client.New(r.Cluster.Config(), client.Options{Scheme: kinds})
	labtest.Must(t, err)
	return &rig{r, c}
}

func (r *rig) startReplica(name string, args ...string) *lab.Replica {
	r.Helper()
	replica, err := gatewayapi.Start(r.Context(), r.Cluster, labtest.Holdfast(r), name, args...)
	r.Must(err)
	return replica
}

func (r *rig) inNamespace(t *testing.T) *rig { return &rig{r.InNamespace(t), r.client} }

// try applies an object, of which body is the YAML after the metadata.
func (r *rig) try(kind, name, metadata, body string) error {
	version := map[string]string{
		"Service":           "v1",
		"Secret":            "v1",
		"EndpointSlice":     "discovery.k8s.io/v1",
		"GCPBackendPolicy":  networkingv1.GroupVersion.String(),
		"HealthCheckPolicy": networkingv1.GroupVersion.String(),
		"LBPolicy":          v1alpha1.GroupVersion.String(),
	}[kind]
	return r.Cluster.Apply(r.Context(), fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {namespace: %s, name: %s, %s}\n%s",
		cmp.Or(version, gatewayv1.GroupVersion.String()), kind, r.Namespace, name, metadata, body))
}

func (r *rig) apply(kind, name, body string) {
	r.Helper()
	r.Must(r.try(kind, name, "", body))
}

func (r *rig) get(ctx context.Context, name string, into client.Object) error {
	return r.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: name}, into)
}

// gateway applies the Gateway "main" with one listener, and returns its address.
func (r *rig) gateway(listener string) string {
	r.Helper()
	r.apply("Gateway", "main", `spec: {gatewayClassName: holdfast, listeners: [{name: only, `+listener+`}]}`)
	return r.awaitProgrammed()
}

// awaitProgrammed returns the address of the Gateway "main".
func (r *rig) awaitProgrammed() string {
	r.Helper()
	var g gatewayv1.Gateway
	r.Eventually("the Gateway to be programmed", func(ctx context.Context) error {
		if err := r.get(ctx, "main", &g); err != nil {
			return err
		}
		return checkCondition(&g, g.Status.Conditions, "Programmed", "Programmed")
	})
	return g.Status.Addresses[0].Value
}

// route sends a path of the Gateway "main" to the Service "web", and waits until it is accepted.
func (r *rig) route(name, prefix string) {
	r.Helper()
	r.apply("HTTPRoute", name, `spec: {parentRefs: [{name: main}], rules: [{matches: [{path: {value: `+prefix+`}}], backendRefs: [{name: web, port: 80}]}]}`)
	r.Eventually("the route to be accepted", func(ctx context.Context) error {
		var route gatewayv1.HTTPRoute
		if err := r.get(ctx, name, &route); err != nil {
			return err
		}
		if len(route.Status.Parents) == 0 {
			return errors.New("it has no status")
		}
		return checkCondition(&route, route.Status.Parents[0].Conditions, "ResolvedRefs", "ResolvedRefs")
	})
}

// serve puts backends behind an HTTP listener, and returns its URL once they all answer.
func (r *rig) serve(backends ...*backend) string {
	r.Helper()
	r.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	r.endpoints(backends...)
	url := "http://" + r.gateway(`protocol: HTTP, port: 80`)
	r.route("web", "/")
	awaitAnswers(r.T, url, backends...)
	return url
}

func (r *rig) endpoints(backends ...*backend) {
	r.Helper()
	var addresses []string
	for _, b := range backends {
		addresses = append(addresses, b.name)
	}
	r.slice(backendPort, addresses...)
}

// slice sets the endpoints of the Service "web".
func (r *rig) slice(port uint16, addresses ...string) {
	r.Helper()
	r.Must(r.try("EndpointSlice", "web", "labels: {kubernetes.io/service-name: web}", fmt.Sprintf(
		"addressType: IPv4\nports: [{name: '', port: %d}]\nendpoints: [{addresses: [%s]}]", port, strings.Join(addresses, "]}, {addresses: ["))))
}

func checkCondition(obj metav1.Object, conditions []metav1.Condition, conditionType, reason string) error {
	if c := meta.FindStatusCondition(conditions, conditionType); c == nil || c.Reason != reason || c.ObservedGeneration != obj.GetGeneration() {
		return fmt.Errorf("at generation %d its conditions are %+v", obj.GetGeneration(), conditions)
	}
	return nil
}
