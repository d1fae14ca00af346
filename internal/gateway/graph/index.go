package graph

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Kind is a kind of object, of the core group or the Gateway API's.
type Kind string

// The kinds that a Ref can name.
const (
	KindService   Kind = "Service"
	KindSecret    Kind = "Secret"
	KindConfigMap Kind = "ConfigMap"
	KindNamespace Kind = "Namespace"
)

const (
	kindGateway   Kind = "Gateway"
	kindHTTPRoute Kind = "HTTPRoute"
	kindGRPCRoute Kind = "GRPCRoute"
	kindTLSRoute  Kind = "TLSRoute"
	kindTCPRoute  Kind = "TCPRoute"
)

// carriesHTTP tells routes of requests from routes of whole connections.
func (k Kind) carriesHTTP() bool { return k == kindHTTPRoute || k == kindGRPCRoute }

// A Ref names an object of the core group. That of a Service also stands for its
// EndpointSlices.
type Ref struct {
	Kind Kind
	types.NamespacedName
}

// RefTo returns the Ref of an object.
func RefTo(kind Kind, obj metav1.Object) Ref { return Ref{kind, nameOf(obj)} }

// ServiceOf returns the Service that a slice belongs to.
func ServiceOf(slice *discoveryv1.EndpointSlice) Ref {
	return newRef(KindService, slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func newRef(kind Kind, namespace, name string) Ref {
	return Ref{kind, types.NamespacedName{Namespace: namespace, Name: name}}
}

func (r Ref) String() string { return string(r.Kind) + " " + r.NamespacedName.String() }

// An index finds the objects that others refer to, and notes what it was asked for.
type index struct {
	services   lookupTable[corev1.Service]
	secrets    lookupTable[corev1.Secret]
	configMaps lookupTable[corev1.ConfigMap]
	namespaces lookupTable[corev1.Namespace]
	slices     map[Ref][]*discoveryv1.EndpointSlice
	grants     map[string][]*gatewayv1.ReferenceGrant // by namespace
	consulted  sets.Set[Ref]
}

func newIndex(objects Objects) *index {
	consulted := sets.New[Ref]()
	x := &index{
		services:   newLookupTable(KindService, objects.Services, consulted),
		secrets:    newLookupTable(KindSecret, objects.Secrets, consulted),
		configMaps: newLookupTable(KindConfigMap, objects.ConfigMaps, consulted),
		namespaces: newLookupTable(KindNamespace, objects.Namespaces, consulted),
		slices:     make(map[Ref][]*discoveryv1.EndpointSlice, len(objects.EndpointSlices)),
		grants:     map[string][]*gatewayv1.ReferenceGrant{},
		consulted:  consulted,
	}
	for _, slice := range objects.EndpointSlices {
		service := ServiceOf(slice)
		x.slices[service] = append(x.slices[service], slice)
	}
	for _, grant := range objects.ReferenceGrants {
		x.grants[grant.Namespace] = append(x.grants[grant.Namespace], grant)
	}
	return x
}

// A referrer is an object of the Gateway API, as far as a ReferenceGrant cares.
type referrer struct {
	kind      Kind
	namespace string
}

// permits is asked before an object is looked up, so that a status never tells
// what exists in a namespace that has granted nothing.
func (x *index) permits(from referrer, to Ref) bool {
	if from.namespace == to.Namespace {
		return true
	}
	admits := func(f gatewayv1.ReferenceGrantFrom) bool {
		return f.Group == gatewayv1.GroupName && Kind(f.Kind) == from.kind && string(f.Namespace) == from.namespace
	}
	offers := func(t gatewayv1.ReferenceGrantTo) bool {
		return t.Group == corev1.GroupName && Kind(t.Kind) == to.Kind && valueOr(t.Name, to.Name) == to.Name
	}
	return slices.ContainsFunc(x.grants[to.Namespace], func(grant *gatewayv1.ReferenceGrant) bool {
		return slices.ContainsFunc(grant.Spec.From, admits) && slices.ContainsFunc(grant.Spec.To, offers)
	})
}

// A lookupTable has the objects of one kind.
type lookupTable[T any] struct {
	objects   map[Ref]*T
	consulted sets.Set[Ref]
}

// pointer is the type of a pointer to a Kubernetes object.
type pointer[T any] interface {
	*T
	metav1.Object
}

func newLookupTable[T any, P pointer[T]](kind Kind, objects []P, consulted sets.Set[Ref]) lookupTable[T] {
	d := lookupTable[T]{make(map[Ref]*T, len(objects)), consulted}
	for _, obj := range objects {
		d.objects[RefTo(kind, obj)] = obj
	}
	return d
}

// find returns nil if there is no such object.
func (d lookupTable[T]) find(ref Ref) *T {
	d.consulted.Insert(ref)
	return d.objects[ref]
}
