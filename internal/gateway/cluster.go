package gateway

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// routeWriters is how many statuses of one kind of route are written at once.
const routeWriters = 4

// A cluster caches all that a build reads.
type cluster struct {
	resources []anyResource
	// listed is where the resources put their objects, during a call of objects.
	listed graph.Objects

	changes *changes
	// statusStale is sent when a status may have become wrong.
	statusStale worker.Signal
}

// anyResource is a resource of any kind.
type anyResource interface {
	informer.Runner
	init(*cluster)
	list()
	startStatusWriter(context.Context, *Gateway, *sync.WaitGroup) (queueStale func())
}

func newCluster(config *rest.Config, serviceWriters int) (*cluster, error) {
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	c := &cluster{changes: newChanges(), statusStale: worker.NewSignal()}
	o := &c.listed
	c.resources = []anyResource{
		&resource[*gatewayv1.GatewayClass]{client: api.gateway, name: "gatewayclasses", into: &o.GatewayClasses, status: graph.Statuses.GatewayClass},
		&resource[*gatewayv1.Gateway]{client: api.gateway, name: "gateways", into: &o.Gateways, status: graph.Statuses.Gateway, sameInput: sameSpecAndAddresses},
		routes(api, "httproutes", &o.HTTPRoutes, graph.Statuses.HTTPRoute),
		routes(api, "grpcroutes", &o.GRPCRoutes, graph.Statuses.GRPCRoute),
		routes(api, "tlsroutes", &o.TLSRoutes, graph.Statuses.TLSRoute),
		routes(api, "tcproutes", &o.TCPRoutes, graph.Statuses.TCPRoute),
		&resource[*gatewayv1.ReferenceGrant]{client: api.gateway, name: "referencegrants", into: &o.ReferenceGrants},
		&resource[*v1alpha1.LBPolicy]{client: api.policy, name: "lbpolicies", into: &o.Policies, status: graph.Statuses.Policy},
		&resource[*gatewayv1.BackendTLSPolicy]{client: api.gateway, name: "backendtlspolicies", into: &o.TLSPolicies, status: graph.Statuses.BackendTLSPolicy},
		&resource[*corev1.Namespace]{client: api.core, name: "namespaces", into: &o.Namespaces, affects: itself[*corev1.Namespace](graph.KindNamespace)},
		&resource[*corev1.Service]{client: api.core, name: "services", into: &o.Services, affects: affectedByService, status: graph.Statuses.Service, writers: serviceWriters},
		&resource[*discoveryv1.EndpointSlice]{client: api.discovery, name: "endpointslices", into: &o.EndpointSlices, affects: graph.ServiceOf},
		&resource[*corev1.Secret]{
			client: api.core, name: "secrets", into: &o.Secrets, affects: itself[*corev1.Secret](graph.KindSecret),
			fieldSelector: "type=" + string(corev1.SecretTypeTLS),
		},
		&resource[*corev1.ConfigMap]{
			client: api.core, name: "configmaps", into: &o.ConfigMaps, affects: itself[*corev1.ConfigMap](graph.KindConfigMap),
			trim: keepAuthority,
		},
	}
	for _, r := range c.resources {
		r.init(c)
	}
	return c, nil
}

func routes[T informer.Object](api clients, name string, into *[]T, status func(graph.Statuses, T) T) *resource[T] {
	return &resource[T]{client: api.gateway, name: name, into: into, sameInput: sameSpec[T], status: status, writers: routeWriters}
}

// objects is not safe for concurrent use.
func (c *cluster) objects() graph.Objects {
	defer func() { c.listed = graph.Objects{} }() // It must not keep deleted objects in memory.
	for _, r := range c.resources {
		r.list()
	}
	return c.listed
}

func itself[T informer.Object](kind graph.Kind) func(T) graph.Ref {
	return func(obj T) graph.Ref { return graph.RefTo(kind, obj) }
}

// affectedByService allows for a load balancer, which is served though nothing refers to it.
func affectedByService(service *corev1.Service) graph.Ref {
	if graph.IsBalancer(service) {
		return everything
	}
	return graph.RefTo(graph.KindService, service)
}

// sameSpec compares UIDs because, after a gap in the watch, an object that was
// deleted and made again arrives as an update.
func sameSpec[T informer.Object](old, updated T) bool {
	return old.GetUID() == updated.GetUID() && old.GetGeneration() == updated.GetGeneration()
}

func sameSpecAndAddresses(old, updated *gatewayv1.Gateway) bool {
	return sameSpec(old, updated) && slices.EqualFunc(old.Status.Addresses, updated.Status.Addresses,
		func(x, y gatewayv1.GatewayStatusAddress) bool { return x.Value == y.Value })
}

// keepAuthority drops all but the CA bundle, so that unrelated ConfigMaps take little memory.
func keepAuthority(configMap *corev1.ConfigMap) {
	configMap.Annotations, configMap.BinaryData = nil, nil
	configMap.Data = map[string]string{graph.AuthorityKey: configMap.Data[graph.AuthorityKey]}
}
