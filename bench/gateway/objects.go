package main

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	webHost          = "web.bench.test"
	bulkHost         = "bulk.bench.test"
	routesPerService = 10
)

// objects are those of one proxy. Its namespace and its GatewayClass have the same name.
type objects struct {
	cluster   *lab.Cluster
	namespace string
	routes    gatewayclient.HTTPRouteInterface
	count     int // of HTTPRoutes before any is timed
}

const gatewayManifest = `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: %[1]s}
spec: {controllerName: %[2]s}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: bench, namespace: %[1]s}
spec:
  gatewayClassName: %[1]s
  listeners:
  - {name: web, port: 80, protocol: HTTP}
  - {name: tls, port: 443, protocol: TLS, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: bulk, namespace: %[1]s}
spec:
  parentRefs: [{name: bench, sectionName: tls}]
  hostnames: [%[3]s]
  rules: [{backendRefs: [{name: bulk, port: %[4]d}]}]
`

func (a *testbed) createObjects(ctx context.Context, cluster *lab.Cluster, name, controller string) (*objects, error) {
	config := cluster.Config()
	config.QPS, config.ContentType = -1, runtime.ContentTypeJSON
	client, err := gatewayclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	o := &objects{cluster: cluster, namespace: name, routes: client.HTTPRoutes(name), count: 1}
	if err := cluster.EnsureNamespace(ctx, name); err != nil {
		return nil, err
	}
	if err := o.createService(ctx, "web", a.web); err != nil {
		return nil, err
	}
	if err := o.createService(ctx, "bulk", []netip.Addr{a.bulk}); err != nil {
		return nil, err
	}
	if err := cluster.Apply(ctx, fmt.Appendf(nil, gatewayManifest, name, controller, bulkHost, podPort)); err != nil {
		return nil, err
	}
	return o, o.createRoute(ctx, "web", webHost, "/", "web")
}

func (o *objects) createService(ctx context.Context, name string, pods []netip.Addr) error {
	_, err := o.cluster.Client.CoreV1().Services(o.namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Ports: []corev1.ServicePort{{Name: "main", Port: podPort}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	_, err = o.cluster.Client.DiscoveryV1().EndpointSlices(o.namespace).Create(ctx, endpointSlice(name, pods), metav1.CreateOptions{})
	return err
}

func (o *objects) setEndpoints(ctx context.Context, service string, pods []netip.Addr) error {
	_, err := o.cluster.Client.DiscoveryV1().EndpointSlices(o.namespace).Update(ctx, endpointSlice(service, pods), metav1.UpdateOptions{})
	return err
}

func endpointSlice(service string, pods []netip.Addr) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: service, Labels: map[string]string{discoveryv1.LabelServiceName: service}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: new("main"), Port: new(int32(podPort))}},
	}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses:  []string{pod.String()},
			Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true)},
		})
	}
	return slice
}

func (o *objects) createRoute(ctx context.Context, name, host, prefix, service string) error {
	route := &gatewayv1.HTTPRoute{ObjectMeta: metav1.ObjectMeta{Name: name}}
	route.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: "bench", SectionName: new(gatewayv1.SectionName("web"))}}
	route.Spec.Hostnames = []gatewayv1.Hostname{gatewayv1.Hostname(host)}
	backend := gatewayv1.BackendObjectReference{Name: gatewayv1.ObjectName(service), Port: new(gatewayv1.PortNumber(podPort))}
	route.Spec.Rules = []gatewayv1.HTTPRouteRule{{
		Matches:     []gatewayv1.HTTPRouteMatch{{Path: &gatewayv1.HTTPPathMatch{Value: &prefix}}},
		BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{BackendObjectReference: backend}}},
	}}
	_, err := o.routes.Create(ctx, route, metav1.CreateOptions{})
	return err
}

// createRoutes brings the routes up to total. Half have a hostname of their own. The others have a longer prefix on the
// hostname that takes the load, so they all outrank its route.
func (o *objects) createRoutes(ctx context.Context, total int, pods []netip.Addr) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := range total - o.count {
		group.Go(func() error {
			name, service := fmt.Sprint("crowd-", i), fmt.Sprint("crowd-", i/routesPerService)
			if i%routesPerService == 0 {
				if err := o.createService(ctx, service, pods); err != nil {
					return err
				}
			}
			if i%2 == 0 {
				return o.createRoute(ctx, name, name+".bench.test", "/", service)
			}
			return o.createRoute(ctx, name, webHost, "/api/"+name, service)
		})
	}
	o.count = total
	return group.Wait()
}

// awaitAccepted watches, since lists of thousands of routes would slow the writes that it waits for.
func (o *objects) awaitAccepted(ctx context.Context) error {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return o.routes.List(ctx, options)
		},
		WatchFuncWithContext: o.routes.Watch,
	}
	accepted := map[string]bool{}
	_, err := watchtools.UntilWithSync(ctx, source, &gatewayv1.HTTPRoute{}, nil, func(event watch.Event) (bool, error) {
		route := event.Object.(*gatewayv1.HTTPRoute)
		if parents := route.Status.Parents; len(parents) > 0 && meta.IsStatusConditionTrue(parents[0].Conditions, "Accepted") {
			accepted[route.Name] = true
		}
		return len(accepted) == o.count, nil
	})
	if err != nil {
		return fmt.Errorf("%d of %d routes are accepted: %w", len(accepted), o.count, err)
	}
	return nil
}
