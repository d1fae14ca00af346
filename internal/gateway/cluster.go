package gateway

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// routeWriters is how many statuses of one kind of route are written at once.
const routeWriters = 4

// A cluster watches all that a graph reads.
type cluster struct {
	// required must all be readable. optional are checked after them, when a refusal is known to be no passing state
	// of an API server that starts.
	required, optional []*resource
	pods               rest.Interface
	changes            *changes
}

func newCluster(config *rest.Config, serviceWriters int) (*cluster, error) {
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	c := &cluster{pods: api.pods, changes: newChanges()}
	c.required = []*resource{
		{client: api.gateway, name: "gatewayclasses", example: &gatewayv1.GatewayClass{}, writers: 1},
		{client: api.gateway, name: "gateways", example: &gatewayv1.Gateway{}, writers: 1},
		{client: api.gateway, name: "httproutes", example: &gatewayv1.HTTPRoute{}, writers: routeWriters},
		{client: api.gateway, name: "grpcroutes", example: &gatewayv1.GRPCRoute{}, writers: routeWriters},
		{client: api.gateway, name: "tlsroutes", example: &gatewayv1.TLSRoute{}, writers: routeWriters},
		{client: api.gateway, name: "tcproutes", example: &gatewayv1.TCPRoute{}, writers: routeWriters},
		{client: api.gateway, name: "referencegrants", example: &gatewayv1.ReferenceGrant{}},
		{client: api.gateway, name: "backendtlspolicies", example: &gatewayv1.BackendTLSPolicy{}, writers: 1},
		{client: api.lbPolicy, name: "lbpolicies", example: &v1alpha1.LBPolicy{}, writers: 1},
		{client: api.core, name: "namespaces", example: &corev1.Namespace{}},
		{client: api.core, name: "services", example: &corev1.Service{}, writers: max(1, serviceWriters)},
		{client: api.discovery, name: "endpointslices", example: &discoveryv1.EndpointSlice{}},
		{client: api.core, name: "secrets", example: &corev1.Secret{}, fieldSelector: "type=" + string(corev1.SecretTypeTLS)},
		{client: api.core, name: "configmaps", example: &corev1.ConfigMap{}},
	}
	c.optional = []*resource{
		{client: api.core, name: "nodes", example: &corev1.Node{}, ifForbidden: skip},
		{client: api.gateway, name: "listenersets", example: &gatewayv1.ListenerSet{}, writers: 1, ifForbidden: skip},
		{client: api.gkePolicy, name: "healthcheckpolicies", example: &networkingv1.HealthCheckPolicy{}, writers: 1, ifForbidden: skip},
		// One may say that a Service must not be served.
		{client: api.gkePolicy, name: "gcpbackendpolicies", example: &networkingv1.GCPBackendPolicy{}, writers: 1, ifForbidden: skipIfAbsent},
	}
	for _, r := range c.resources() {
		r.init(c.changes)
	}
	return c, nil
}

func (c *cluster) resources() []*resource { return slices.Concat(c.required, c.optional) }

// hasAnswered reports whether any kind has been read.
func (c *cluster) hasAnswered() bool {
	for _, r := range c.required {
		select {
		case <-r.Synced():
			return true
		default:
		}
	}
	return false
}

// watch feeds the changes until ctx ends. It closes synced once they have had every object.
func (c *cluster) watch(ctx context.Context, synced chan<- struct{}) {
	informer.RunAll(ctx, c.required, func() {
		informer.RunAll(ctx, c.optional, func() { close(synced) })
	})
}
