// Package graph turns Kubernetes objects into the table that the proxy serves and
// the statuses that describe it. It does no I/O and reads no clock, and the order
// of its input does not matter, so replicas that see the same objects agree.
//
// Each build starts from nothing: no mistake of one can outlast the next.
package graph

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// ControllerName is both the controllerName of the gateway's GatewayClasses and
// the loadBalancerClass of its Services.
const ControllerName = "holdfast.dev/gateway"

// Objects are the state of a cluster. A build changes none of them, and nobody
// else may afterwards.
type Objects struct {
	GatewayClasses  []*gatewayv1.GatewayClass
	Gateways        []*gatewayv1.Gateway
	HTTPRoutes      []*gatewayv1.HTTPRoute
	GRPCRoutes      []*gatewayv1.GRPCRoute
	TLSRoutes       []*gatewayv1.TLSRoute
	TCPRoutes       []*gatewayv1.TCPRoute
	ReferenceGrants []*gatewayv1.ReferenceGrant
	Policies        []*v1alpha1.LBPolicy
	TLSPolicies     []*gatewayv1.BackendTLSPolicy
	Namespaces      []*corev1.Namespace
	Services        []*corev1.Service
	EndpointSlices  []*discoveryv1.EndpointSlice
	Secrets         []*corev1.Secret
	ConfigMaps      []*corev1.ConfigMap
}

// A Graph is the result of one build. It never changes.
type Graph struct {
	Table *table.Table

	classes     map[revision]metav1.Condition
	gateways    map[revision]*gateway
	routes      map[revision][]gatewayv1.RouteParentStatus
	policies    map[revision]metav1.Condition
	tlsPolicies map[revision]*tlsPolicy
	balancers   map[types.UID]*balancer
	consulted   sets.Set[Ref]
}

// DependsOn reports whether the build looked for an object, found or not. Most of
// a cluster's Services, Secrets and ConfigMaps can change without a new build.
func (g *Graph) DependsOn(ref Ref) bool { return g.consulted.Has(ref) }

// A revision is one spec of one object. A build's result applies to no other revision.
type revision struct {
	uid        types.UID
	generation int64
}

func revisionOf(obj metav1.Object) revision { return revision{obj.GetUID(), obj.GetGeneration()} }

// A Builder builds graphs, one at a time. Between builds it keeps only what is
// slow to parse.
type Builder struct {
	Addressing Addressing

	keyPairs  memo[*corev1.Secret, tls.Certificate]
	certPools memo[string, *x509.CertPool]
	regexps   memo[string, *regexp.Regexp]
}

// A build is the working state of Builder.Build.
type build struct {
	*Builder
	*index
	graph *Graph

	gateways    map[types.NamespacedName]*gateway
	policies    map[policyTarget]table.Policy
	tlsPolicies map[tlsTarget][]*tlsPolicy // from the oldest
	backends    map[backendKey]*table.Backend
}

// Build makes a graph. An invalid object is no error: its status says what is
// wrong, and the others are served.
func (builder *Builder) Build(objects Objects) *Graph {
	defer builder.keyPairs.sweep()
	defer builder.certPools.sweep()
	defer builder.regexps.sweep()
	b := &build{
		Builder:     builder,
		index:       newIndex(objects),
		gateways:    map[types.NamespacedName]*gateway{},
		policies:    map[policyTarget]table.Policy{},
		tlsPolicies: map[tlsTarget][]*tlsPolicy{},
		backends:    map[backendKey]*table.Backend{},
	}
	b.graph = &Graph{
		Table:       &table.Table{},
		classes:     map[revision]metav1.Condition{},
		gateways:    map[revision]*gateway{},
		routes:      make(map[revision][]gatewayv1.RouteParentStatus, len(objects.HTTPRoutes)),
		policies:    map[revision]metav1.Condition{},
		tlsPolicies: map[revision]*tlsPolicy{},
		balancers:   map[types.UID]*balancer{},
		consulted:   b.consulted,
	}

	b.addPolicies(objects.Policies)
	b.addTLSPolicies(objects.TLSPolicies)
	gateways := fromOldest(b.addGateways(objects.GatewayClasses, objects.Gateways))
	balancers := fromOldest(b.addBalancers(objects.Services))
	b.Addressing.assign(fromOldest(slices.Concat(gateways, balancers)))
	b.addRoutes(objects)
	// Gateways come first, or any tenant could edit an old Service to take their ports.
	b.graph.Table.Listeners = shareSockets(slices.Concat(gateways, balancers))
	return b.graph
}

func fromOldest(frontends []*frontend) []*frontend {
	slices.SortStableFunc(frontends, func(x, y *frontend) int { return byAge(x.owner, y.owner) })
	return frontends
}

// byAge is the order in which the Gateway API settles every conflict.
func byAge(x, y *metav1.ObjectMeta) int {
	if order := x.CreationTimestamp.Compare(y.CreationTimestamp.Time); order != 0 {
		return order
	}
	return cmp.Or(strings.Compare(x.Namespace, y.Namespace), strings.Compare(x.Name, y.Name))
}

func nameOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// valueOr returns an optional field of the API as a plain string.
func valueOr[S ~string](field *S, fallback string) string {
	if field == nil {
		return fallback
	}
	return string(*field)
}
