package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

// A rig is an API server with the CRDs that HTTP needs. It has no controllers: the
// tests write EndpointSlices themselves.
type rig struct {
	cluster *lab.Cluster
	client  client.Client
}

func newRig(t *testing.T) *rig {
	labtest.NeedNamespace(t)
	// On every address of the namespace, so that it can be an endpoint too.
	cluster, err := labtest.New(t).StartCluster(t.Context(), "cluster", lab.ClusterOptions{APIServerArgs: []string{"--bind-address=0.0.0.0"}})
	labtest.Must(t, err)
	labtest.Must(t, gatewayapi.InstallCRDs(t.Context(), cluster, "gatewayclasses", "gateways", "httproutes"))

	kinds := runtime.NewScheme()
	install := runtime.NewSchemeBuilder(scheme.AddToScheme, gatewayv1.Install, v1alpha1.AddToScheme)
	labtest.Must(t, install.AddToScheme(kinds))
	c, err := client.New(cluster.Config(), client.Options{Scheme: kinds})
	labtest.Must(t, err)
	return &rig{cluster, c}
}

func (r *rig) installPolicyCRD(t *testing.T) {
	t.Helper()
	crds, err := exec.CommandContext(t.Context(), labtest.Holdfast(t), "crds").Output()
	labtest.Must(t, err)
	labtest.Must(t, r.cluster.Apply(t.Context(), crds))
}

func (r *rig) startReplica(t *testing.T, name string, args ...string) *lab.Replica {
	t.Helper()
	replica, err := gatewayapi.Start(t.Context(), r.cluster, labtest.Holdfast(t), name, args...)
	labtest.Must(t, err)
	return replica
}

// A site is one test's namespace.
type site struct {
	*rig
	t         *testing.T
	namespace string
}

func (r *rig) newSite(t *testing.T) *site {
	s := &site{r, t, strings.ToLower(strings.ReplaceAll(path.Base(t.Name()), "_", "-"))}
	labtest.Must(t, r.cluster.EnsureNamespace(t.Context(), s.namespace))
	return s
}

// try applies an object, of which body is the YAML after the metadata.
func (s *site) try(kind, name, metadata, body string) error {
	version := map[string]string{
		"Service":       "v1",
		"Secret":        "v1",
		"EndpointSlice": "discovery.k8s.io/v1",
		"LBPolicy":      v1alpha1.GroupVersion.String(),
	}[kind]
	return s.cluster.Apply(s.t.Context(), fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {namespace: %s, name: %s, %s}\n%s",
		cmp.Or(version, gatewayv1.GroupVersion.String()), kind, s.namespace, name, metadata, body))
}

func (s *site) apply(kind, name, body string) {
	s.t.Helper()
	labtest.Must(s.t, s.try(kind, name, "", body))
}

func (s *site) get(ctx context.Context, name string, into client.Object) error {
	return s.client.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, into)
}

// gateway applies the Gateway "main" with one listener, and returns its address.
func (s *site) gateway(listener string) string {
	s.t.Helper()
	s.apply("Gateway", "main", `spec: {gatewayClassName: holdfast, listeners: [{name: only, `+listener+`}]}`)
	return s.awaitProgrammed()
}

// awaitProgrammed returns the address of the Gateway "main".
func (s *site) awaitProgrammed() string {
	s.t.Helper()
	var g gatewayv1.Gateway
	labtest.Eventually(s.t, "the Gateway to be programmed", func(ctx context.Context) error {
		if err := s.get(ctx, "main", &g); err != nil {
			return err
		}
		return checkCondition(&g, g.Status.Conditions, "Programmed", "Programmed")
	})
	return g.Status.Addresses[0].Value
}

// route sends a path of the Gateway "main" to the Service "web", and waits until it is accepted.
func (s *site) route(name, prefix string) {
	s.t.Helper()
	s.apply("HTTPRoute", name, `spec: {parentRefs: [{name: main}], rules: [{matches: [{path: {value: `+prefix+`}}], backendRefs: [{name: web, port: 80}]}]}`)
	labtest.Eventually(s.t, "the route to be accepted", func(ctx context.Context) error {
		var route gatewayv1.HTTPRoute
		if err := s.get(ctx, name, &route); err != nil {
			return err
		}
		if len(route.Status.Parents) == 0 {
			return errors.New("it has no status")
		}
		return checkCondition(&route, route.Status.Parents[0].Conditions, "ResolvedRefs", "ResolvedRefs")
	})
}

// serve puts backends behind an HTTP listener, and returns its URL once they all answer.
func (s *site) serve(backends ...*backend) string {
	s.t.Helper()
	s.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	s.endpoints(backends...)
	url := "http://" + s.gateway(`protocol: HTTP, port: 80`)
	s.route("web", "/")
	awaitAnswers(s.t, url, backends...)
	return url
}

func (s *site) endpoints(backends ...*backend) {
	s.t.Helper()
	var addresses []string
	for _, b := range backends {
		addresses = append(addresses, b.name)
	}
	s.slice(backendPort, addresses...)
}

// slice sets the endpoints of the Service "web".
func (s *site) slice(port uint16, addresses ...string) {
	s.t.Helper()
	labtest.Must(s.t, s.try("EndpointSlice", "web", "labels: {kubernetes.io/service-name: web}", fmt.Sprintf(
		"addressType: IPv4\nports: [{name: '', port: %d}]\nendpoints: [{addresses: [%s]}]", port, strings.Join(addresses, "]}, {addresses: ["))))
}

func checkCondition(obj metav1.Object, conditions []metav1.Condition, conditionType, reason string) error {
	if c := meta.FindStatusCondition(conditions, conditionType); c == nil || c.Reason != reason || c.ObservedGeneration != obj.GetGeneration() {
		return fmt.Errorf("at generation %d its conditions are %+v", obj.GetGeneration(), conditions)
	}
	return nil
}
