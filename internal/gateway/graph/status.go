package graph

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// Statuses brings the statuses of objects into line with a graph.
//
// Each method returns a copy of an object with the status to write, or nil if there is
// nothing to write: the status is right, or the graph has not seen this spec.
type Statuses struct {
	Graph *Graph
	// Unserved is what the proxy said of the graph's table.
	Unserved map[string]error
	// Now is the time of any transition.
	Now metav1.Time
}

// Refs names all the graph's objects that can have a status.
func (s Statuses) Refs() (refs []Ref) {
	for ref, c := range s.Graph.cells {
		if c.object != nil && ref.Kind.hasStatus() {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Of updates the status of any object, as the graph has it.
func (s Statuses) Of(ref Ref) Object {
	switch object := s.Graph.peek(ref).(type) {
	case *gatewayv1.GatewayClass:
		return orNil(s.GatewayClass(object))
	case *gatewayv1.Gateway:
		return orNil(s.Gateway(object))
	case *gatewayv1.ListenerSet:
		return orNil(s.ListenerSet(object))
	case *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute, *gatewayv1.TLSRoute, *gatewayv1.TCPRoute:
		return s.Route(object)
	case *gatewayv1.BackendTLSPolicy:
		return orNil(s.BackendTLSPolicy(object))
	case *v1alpha1.LBPolicy:
		return orNil(s.Policy(object))
	case *networkingv1.GCPBackendPolicy:
		return orNil(s.BackendPolicy(object))
	case *networkingv1.HealthCheckPolicy:
		return orNil(s.HealthCheckPolicy(object))
	case *corev1.Service:
		return orNil(s.Service(object))
	}
	return nil
}

// orNil keeps a nil pointer from becoming an Object that is not nil.
func orNil[P interface {
	comparable
	Object
}](object P) Object {
	var none P
	if object == none {
		return nil
	}
	return object
}

func ifChanged[T any](updated *T, changed bool) *T {
	if !changed {
		return nil
	}
	return updated
}

// GatewayClass updates a class's status.
func (s Statuses) GatewayClass(class *gatewayv1.GatewayClass) *gatewayv1.GatewayClass {
	if class.Spec.ControllerName != ControllerName {
		return nil
	}
	want := []metav1.Condition{condition(gatewayv1.GatewayClassConditionStatusAccepted, class.Generation, classProblem(class))}
	updated := *class
	updated.Status = gatewayv1.GatewayClassStatus{Conditions: merged(class.Status.Conditions, want, s.Now), SupportedFeatures: supportedFeatures()}
	return ifChanged(&updated, !hasConditions(class.Status.Conditions, want) || !slices.Equal(class.Status.SupportedFeatures, supportedFeatures()))
}
