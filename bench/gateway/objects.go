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
	"github.com/holdfast-k8s/holdfast/internal/lab/pki"
)

const (
	domain      = ".bench.test"
	webHost     = "web" + domain
	grpcHost    = "grpc" + domain
	filtersHost = "filters" + domain
	bulkHost    = "bulk" + domain

	routesPerService = 10
	// movingService is the first Service of the crowd, and the name of its first route. It has one pod.
	movingService = "crowd-0"
)

// objects are those of one proxy. Its namespace and its GatewayClass have the same name.
type objects struct {
	cluster   *lab.Cluster
	namespace string
	routes    gatewayclient.HTTPRouteInterface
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
  - {name: web, port: %[5]d, protocol: HTTP}
  - {name: tls, port: %[6]d, protocol: TLS, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: bulk, namespace: %[1]s}
spec:
  parentRefs: [{name: bench, sectionName: tls}]
  hostnames: [%[3]s]
  rules: [{backendRefs: [{name: bulk, port: %[4]d}]}]
`

// otherProtocolsManifest has what Traefik is not measured on.
const otherProtocolsManifest = `
apiVersion: v1
kind: Secret
metadata: {name: certificate, namespace: %[1]s}
type: kubernetes.io/tls
stringData: {tls.crt: %[2]q, tls.key: %[3]q}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: other, namespace: %[1]s}
spec:
  gatewayClassName: %[1]s
  listeners:
  - {name: https, port: %[4]d, protocol: HTTPS, tls: {certificateRefs: [{name: certificate}]}}
  - {name: tcp, port: %[5]d, protocol: TCP}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: https, namespace: %[1]s}
spec:
  parentRefs: [{name: other, sectionName: https}]
  hostnames: [` + webHost + `]
  rules: [{backendRefs: [{name: web, port: %[6]d}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: bulk, namespace: %[1]s}
spec:
  parentRefs: [{name: other, sectionName: tcp}]
  rules: [{backendRefs: [{name: bulk, port: %[6]d}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: grpc, namespace: %[1]s}
spec:
  parentRefs: [{name: bench, sectionName: web}]
  hostnames: [` + grpcHost + `]
  rules: [{backendRefs: [{name: grpc, port: %[6]d}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: filters, namespace: %[1]s}
spec:
  parentRefs: [{name: bench, sectionName: web}]
  hostnames: [` + filtersHost + `]
  rules:
  - matches: [{path: {value: /old}}]
    backendRefs: [{name: web, port: %[6]d}]
    filters:
    - type: RequestHeaderModifier
      requestHeaderModifier: {set: [{name: Set, value: "yes"}], add: [{name: Added, value: "yes"}], remove: [Removed]}
    - type: URLRewrite
      urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /new}}
    - type: ResponseHeaderModifier
      responseHeaderModifier: {set: [{name: Filtered, value: "yes"}]}
`

// createObjects gives a proxy the Services, a route for HTTP/1.1 and one for SNI.
func (a *testbed) createObjects(ctx context.Context, c *proxy, clusterName, name, controller string) error {
	cluster, err := a.cluster(ctx, clusterName)
	if err != nil {
		return err
	}
	config := cluster.Config()
	config.QPS, config.ContentType = -1, runtime.ContentTypeJSON
	client, err := gatewayclient.NewForConfig(config)
	if err != nil {
		return err
	}
	o := &objects{cluster: cluster, namespace: name, routes: client.HTTPRoutes(name)}
	c.objects, c.config = o, o
	if err := cluster.EnsureNamespace(ctx, name); err != nil {
		return err
	}
	for service, pods := range a.services {
		if err := o.createService(ctx, service, pods); err != nil {
			return err
		}
	}
	if err := cluster.Apply(ctx, fmt.Appendf(nil, gatewayManifest, name, controller, bulkHost, podPort, httpPort, sniPort)); err != nil {
		return err
	}
	return o.addRoute(ctx, "web", webHost)
}

func (o *objects) createOtherProtocols(ctx context.Context, certificate pki.Pair) error {
	return o.cluster.Apply(ctx, fmt.Appendf(nil, otherProtocolsManifest, o.namespace, certificate.Cert, certificate.Key, httpsPort, tcpPort, podPort))
}

func (o *objects) addRoute(ctx context.Context, name, host string) error {
	return o.createRoute(ctx, name, host, "/", "web")
}

func (o *objects) moveEndpoint(ctx context.Context, to netip.Addr) error {
	return o.setEndpoints(ctx, movingService, []netip.Addr{to})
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

// A crowdRoute is one of the many routes.
type crowdRoute struct {
	name, host, prefix, service string
	pods                        []netip.Addr
}

// crowd returns the routes that, with the route web, make up the many. Half have a hostname of their own. The others
// have a longer prefix on the hostname that takes the load, so they all outrank its route.
func (a *testbed) crowd() []crowdRoute {
	crowd := make([]crowdRoute, a.routes-1)
	for i := range crowd {
		name := fmt.Sprint("crowd-", i)
		r := crowdRoute{name, name + domain, "/", fmt.Sprint("crowd-", i/routesPerService), a.services["web"]}
		if i%2 == 1 {
			r.host, r.prefix = webHost, "/api/"+name
		}
		if r.service == movingService {
			r.pods = r.pods[:1]
		}
		crowd[i] = r
	}
	return crowd
}

func (o *objects) createCrowd(ctx context.Context, crowd []crowdRoute) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, r := range crowd {
		group.Go(func() error {
			if i%routesPerService == 0 {
				if err := o.createService(ctx, r.service, r.pods); err != nil {
					return err
				}
			}
			return o.createRoute(ctx, r.name, r.host, r.prefix, r.service)
		})
	}
	return group.Wait()
}

// awaitAccepted watches, since lists of thousands of routes would slow the writes that it waits for.
func (o *objects) awaitAccepted(ctx context.Context, routes int) error {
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
		return len(accepted) == routes, nil
	})
	if err != nil {
		return fmt.Errorf("%d of %d routes are accepted: %w", len(accepted), routes, err)
	}
	return nil
}
