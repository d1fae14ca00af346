package graph

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// An Object is what [Trim] has made of a Kubernetes object. Once a graph has it, nobody may change it.
type Object = metav1.Object

// Kind is a kind of object. It is also the name of the object's Go type.
type Kind string

const (
	kindGatewayClass      Kind = "GatewayClass"
	kindGateway           Kind = "Gateway"
	kindListenerSet       Kind = "ListenerSet"
	kindHTTPRoute         Kind = "HTTPRoute"
	kindGRPCRoute         Kind = "GRPCRoute"
	kindTLSRoute          Kind = "TLSRoute"
	kindTCPRoute          Kind = "TCPRoute"
	kindTLSPolicy         Kind = "BackendTLSPolicy"
	kindLBPolicy          Kind = "LBPolicy"
	kindBackendPolicy     Kind = "GCPBackendPolicy"
	kindHealthCheckPolicy Kind = "HealthCheckPolicy"
	kindService           Kind = "Service"
	kindConfigMap         Kind = "ConfigMap"
	kindNamespace         Kind = "Namespace"
	kindNode              Kind = "Node"

	// KindSecret is the kind that has private keys.
	KindSecret Kind = "Secret"
	// KindPod is the kind that is not watched: see [Result.Ask].
	KindPod Kind = "Pod"
)

// These are the kinds of the cells that stand for no object.
const (
	groupSlices    Kind = "EndpointSlices of"
	groupPolicies  Kind = "policies of"
	groupGrants    Kind = "ReferenceGrants in"
	groupBalancers Kind = "load balancers"

	partGatewayTLS Kind = "TLS of Gateway"
	partSetTLS     Kind = "TLS of ListenerSet"
	partBackend    Kind = "backend"
)

var (
	routeKinds  = []Kind{kindHTTPRoute, kindGRPCRoute, kindTLSRoute, kindTCPRoute}
	policyKinds = []Kind{kindLBPolicy, kindBackendPolicy, kindHealthCheckPolicy}
)

// carriesHTTP tells routes of requests from routes of whole connections.
func (k Kind) carriesHTTP() bool { return k == kindHTTPRoute || k == kindGRPCRoute }

// A Ref names an object.
type Ref struct {
	Kind Kind
	types.NamespacedName
}

// RefOf returns the Ref of an object.
func RefOf(obj Object) Ref {
	return newRef(Kind(reflect.TypeOf(obj).Elem().Name()), obj.GetNamespace(), obj.GetName())
}

func newRef(kind Kind, namespace, name string) Ref {
	return Ref{kind, types.NamespacedName{Namespace: namespace, Name: name}}
}

func (r Ref) String() string { return string(r.Kind) + " " + r.NamespacedName.String() }

// as names something that belongs to an object, such as a Service's EndpointSlices.
func (r Ref) as(kind Kind) Ref { return Ref{kind, r.NamespacedName} }

// NewObject returns an empty object of a kind, or nil if a graph has no such kind.
func NewObject(kind Kind) Object {
	for _, obj := range examples {
		if t := reflect.TypeOf(obj).Elem(); t.Name() == string(kind) {
			return reflect.New(t).Interface().(Object)
		}
	}
	return nil
}

var examples = []Object{
	new(gatewayv1.GatewayClass), new(gatewayv1.Gateway), new(gatewayv1.ListenerSet), new(gatewayv1.ReferenceGrant),
	new(gatewayv1.HTTPRoute), new(gatewayv1.GRPCRoute), new(gatewayv1.TLSRoute), new(gatewayv1.TCPRoute),
	new(gatewayv1.BackendTLSPolicy), new(v1alpha1.LBPolicy), new(networkingv1.GCPBackendPolicy), new(networkingv1.HealthCheckPolicy),
	new(corev1.Namespace), new(corev1.Service), new(discoveryv1.EndpointSlice), new(corev1.Secret), new(corev1.ConfigMap),
	new(Node), new(Pod),
}

// Trim drops what a graph does not read. It may change obj.
func Trim(obj Object) Object {
	obj.SetManagedFields(nil)
	switch obj := obj.(type) {
	case *corev1.Service:
		return obj // A write of its status also writes its metadata.
	case *corev1.Node:
		return trimNode(obj)
	case *corev1.Pod:
		return trimPod(obj)
	case *gatewayv1.HTTPRoute:
		shareCommonValues(obj)
	case *corev1.ConfigMap:
		obj.BinaryData, obj.Data = nil, map[string]string{authorityKey: obj.Data[authorityKey]}
	}
	var kept map[string]string
	for key, value := range obj.GetAnnotations() {
		if strings.HasPrefix(key, annotationPrefix) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	obj.SetAnnotations(kept)
	return obj
}

// groupsOf returns the names under which an object is found, besides its own.
func groupsOf(obj Object) []Ref {
	switch obj := obj.(type) {
	case *discoveryv1.EndpointSlice:
		return []Ref{newRef(groupSlices, obj.Namespace, obj.Labels[discoveryv1.LabelServiceName])}
	case *gatewayv1.ReferenceGrant:
		return []Ref{newRef(groupGrants, obj.Namespace, "")}
	case *corev1.Service:
		if isBalancer(obj) {
			return []Ref{{Kind: groupBalancers}}
		}
	case *gatewayv1.BackendTLSPolicy:
		var groups []Ref
		for _, target := range tlsTargets(obj) {
			if group := target.service.as(groupPolicies); !slices.Contains(groups, group) {
				groups = append(groups, group)
			}
		}
		return groups
	default:
		if target, isPolicy := targetOf(obj); isPolicy {
			return []Ref{serviceOf(obj, target).as(groupPolicies)}
		}
	}
	return nil
}

// sameSpec recognizes an update of no more than a status. It compares UIDs because, after a gap in the watch, an
// object that was deleted and made again arrives as an update.
func sameSpec(old, updated Object) bool {
	if old == nil || updated == nil || old.GetUID() != updated.GetUID() {
		return false
	}
	switch old := old.(type) {
	case *Node:
		return old.Ready == updated.(*Node).Ready && old.Since.Equal(updated.(*Node).Since)
	case *corev1.Service, *discoveryv1.EndpointSlice, *corev1.Secret, *corev1.ConfigMap, *corev1.Namespace, *Pod:
		return false // Their generations do not count all that is read.
	}
	return old.GetGeneration() == updated.GetGeneration() && maps.Equal(old.GetAnnotations(), updated.GetAnnotations())
}
