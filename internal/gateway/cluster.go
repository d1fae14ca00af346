package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

const syncPollInterval = 20 * time.Millisecond

// A cluster is the gateway's copy of all that a build reads.
type cluster struct {
	classes     resource[*gatewayv1.GatewayClass]
	gateways    resource[*gatewayv1.Gateway]
	httpRoutes  resource[*gatewayv1.HTTPRoute]
	grpcRoutes  resource[*gatewayv1.GRPCRoute]
	tlsRoutes   resource[*gatewayv1.TLSRoute]
	tcpRoutes   resource[*gatewayv1.TCPRoute]
	grants      resource[*gatewayv1.ReferenceGrant]
	policies    resource[*v1alpha1.LBPolicy]
	tlsPolicies resource[*gatewayv1.BackendTLSPolicy]
	namespaces  resource[*corev1.Namespace]
	services    resource[*corev1.Service]
	slices      resource[*discoveryv1.EndpointSlice]
	secrets     resource[*corev1.Secret]
	configMaps  resource[*corev1.ConfigMap]
	all         []watched

	changes *changes
	// touched is sent when a status may have become wrong.
	touched signal
}

// watched is a resource of any kind.
type watched interface {
	connect(*changes, signal) error
	watch(context.Context)
	synced() bool
}

func newCluster(config *rest.Config) (*cluster, error) {
	api, err := newClients(config)
	if err != nil {
		return nil, err
	}
	c := &cluster{
		classes:     resource[*gatewayv1.GatewayClass]{client: api.gateway, name: "gatewayclasses"},
		gateways:    resource[*gatewayv1.Gateway]{client: api.gateway, name: "gateways", sameInput: sameSpecAndAddresses},
		httpRoutes:  resource[*gatewayv1.HTTPRoute]{client: api.gateway, name: "httproutes", sameInput: sameSpec[*gatewayv1.HTTPRoute]},
		grpcRoutes:  resource[*gatewayv1.GRPCRoute]{client: api.gateway, name: "grpcroutes", sameInput: sameSpec[*gatewayv1.GRPCRoute]},
		tlsRoutes:   resource[*gatewayv1.TLSRoute]{client: api.gateway, name: "tlsroutes", sameInput: sameSpec[*gatewayv1.TLSRoute]},
		tcpRoutes:   resource[*gatewayv1.TCPRoute]{client: api.gateway, name: "tcproutes", sameInput: sameSpec[*gatewayv1.TCPRoute]},
		grants:      resource[*gatewayv1.ReferenceGrant]{client: api.gateway, name: "referencegrants"},
		policies:    resource[*v1alpha1.LBPolicy]{client: api.policy, name: "lbpolicies"},
		tlsPolicies: resource[*gatewayv1.BackendTLSPolicy]{client: api.gateway, name: "backendtlspolicies"},
		namespaces:  resource[*corev1.Namespace]{client: api.core, name: "namespaces", subject: itself[*corev1.Namespace](graph.KindNamespace)},
		services:    resource[*corev1.Service]{client: api.core, name: "services", subject: serviceSubject},
		slices:      resource[*discoveryv1.EndpointSlice]{client: api.discovery, name: "endpointslices", subject: graph.ServiceOf},
		secrets: resource[*corev1.Secret]{
			client: api.core, name: "secrets", subject: itself[*corev1.Secret](graph.KindSecret),
			selector: fields.OneTermEqualSelector("type", string(corev1.SecretTypeTLS)),
		},
		configMaps: resource[*corev1.ConfigMap]{
			client: api.core, name: "configmaps", subject: itself[*corev1.ConfigMap](graph.KindConfigMap),
			trim: keepAuthority,
		},
		changes: newChanges(),
		touched: newSignal(),
	}
	c.all = []watched{
		&c.classes, &c.gateways, &c.httpRoutes, &c.grpcRoutes, &c.tlsRoutes, &c.tcpRoutes, &c.grants, &c.policies,
		&c.tlsPolicies, &c.namespaces, &c.services, &c.slices, &c.secrets, &c.configMaps,
	}
	for _, r := range c.all {
		err = errors.Join(err, r.connect(c.changes, c.touched))
	}
	return c, err
}

func (c *cluster) watch(ctx context.Context) {
	var wg sync.WaitGroup
	for _, r := range c.all {
		wg.Go(func() { r.watch(ctx) })
	}
	wg.Wait()
}

// awaitSync reports whether every kind was read before ctx ended.
func (c *cluster) awaitSync(ctx context.Context) bool {
	return wait.PollUntilContextCancel(ctx, syncPollInterval, true, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(c.all, func(r watched) bool { return !r.synced() }), nil
	}) == nil
}

func (c *cluster) objects() graph.Objects {
	return graph.Objects{
		GatewayClasses:  c.classes.list(),
		Gateways:        c.gateways.list(),
		HTTPRoutes:      c.httpRoutes.list(),
		GRPCRoutes:      c.grpcRoutes.list(),
		TLSRoutes:       c.tlsRoutes.list(),
		TCPRoutes:       c.tcpRoutes.list(),
		ReferenceGrants: c.grants.list(),
		Policies:        c.policies.list(),
		TLSPolicies:     c.tlsPolicies.list(),
		Namespaces:      c.namespaces.list(),
		Services:        c.services.list(),
		EndpointSlices:  c.slices.list(),
		Secrets:         c.secrets.list(),
		ConfigMaps:      c.configMaps.list(),
	}
}

func itself[T object](kind graph.Kind) func(T) graph.Ref {
	return func(obj T) graph.Ref { return graph.RefTo(kind, obj) }
}

// serviceSubject allows for a load balancer, which is served though nothing refers to it.
func serviceSubject(service *corev1.Service) graph.Ref {
	if graph.IsBalancer(service) {
		return everything
	}
	return graph.RefTo(graph.KindService, service)
}

// sameSpec compares UIDs because, after a gap in the watch, an object that was
// deleted and made again arrives as an update.
func sameSpec[T object](old, updated T) bool {
	return old.GetUID() == updated.GetUID() && old.GetGeneration() == updated.GetGeneration()
}

func sameSpecAndAddresses(old, updated *gatewayv1.Gateway) bool {
	return sameSpec(old, updated) && slices.EqualFunc(old.Status.Addresses, updated.Status.Addresses,
		func(x, y gatewayv1.GatewayStatusAddress) bool { return x.Value == y.Value })
}

// keepAuthority spares the memory of every other use of ConfigMaps in the cluster.
func keepAuthority(configMap *corev1.ConfigMap) {
	configMap.Annotations, configMap.BinaryData = nil, nil
	configMap.Data = map[string]string{graph.AuthorityKey: configMap.Data[graph.AuthorityKey]}
}
