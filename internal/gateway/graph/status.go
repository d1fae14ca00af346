package graph

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// Statuses brings the statuses of objects into line with a graph.
//
// Each method takes an object as it is now, which may be newer than the graph. It
// returns a shallow copy with the status to write, or nil if there is nothing to
// write: the status is right, or the graph has not seen this spec.
type Statuses struct {
	Graph *Graph
	// Unserved is what the proxy said of the graph's table.
	Unserved map[string]error
	// Now is the time of any transition.
	Now metav1.Time
}

// GatewayClass updates a class's status.
func (s Statuses) GatewayClass(class *gatewayv1.GatewayClass) *gatewayv1.GatewayClass {
	accepted, known := s.Graph.classes[revisionOf(class)]
	want := []metav1.Condition{accepted}
	if !known || hasConditions(class.Status.Conditions, want) && slices.Equal(class.Status.SupportedFeatures, supportedFeatures()) {
		return nil
	}
	updated := *class
	updated.Status = gatewayv1.GatewayClassStatus{Conditions: merged(class.Status.Conditions, want, s.Now), SupportedFeatures: supportedFeatures()}
	return &updated
}

// Policy updates an LBPolicy's status.
func (s Statuses) Policy(policy *v1alpha1.LBPolicy) *v1alpha1.LBPolicy {
	attached, known := s.Graph.policies[revisionOf(policy)]
	want := []metav1.Condition{attached}
	if !known || hasConditions(policy.Status.Conditions, want) {
		return nil
	}
	updated := *policy
	updated.Status.Conditions = merged(policy.Status.Conditions, want, s.Now)
	return &updated
}

// HTTPRoute updates an HTTPRoute's status.
func (s Statuses) HTTPRoute(route *gatewayv1.HTTPRoute) *gatewayv1.HTTPRoute {
	return updateRoute(s, route, func(r *gatewayv1.HTTPRoute) *gatewayv1.RouteStatus { return &r.Status.RouteStatus })
}

// GRPCRoute updates a GRPCRoute's status.
func (s Statuses) GRPCRoute(route *gatewayv1.GRPCRoute) *gatewayv1.GRPCRoute {
	return updateRoute(s, route, func(r *gatewayv1.GRPCRoute) *gatewayv1.RouteStatus { return &r.Status.RouteStatus })
}

// TLSRoute updates a TLSRoute's status.
func (s Statuses) TLSRoute(route *gatewayv1.TLSRoute) *gatewayv1.TLSRoute {
	return updateRoute(s, route, func(r *gatewayv1.TLSRoute) *gatewayv1.RouteStatus { return &r.Status.RouteStatus })
}

// TCPRoute updates a TCPRoute's status.
func (s Statuses) TCPRoute(route *gatewayv1.TCPRoute) *gatewayv1.TCPRoute {
	return updateRoute(s, route, func(r *gatewayv1.TCPRoute) *gatewayv1.RouteStatus { return &r.Status.RouteStatus })
}

func updateRoute[R any, P pointer[R]](s Statuses, route P, statusOf func(P) *gatewayv1.RouteStatus) P {
	want, known := s.Graph.routes[revisionOf(route)]
	have := statusOf(route).Parents
	if !known || hasParents(have, want) {
		return nil
	}
	updated := P(new(*route))
	statusOf(updated).Parents = mergedParents(have, want, s.Now)
	return updated
}

// mergedParents replaces the entries of this controller, and keeps those of others.
func mergedParents(have, want []gatewayv1.RouteParentStatus, now metav1.Time) []gatewayv1.RouteParentStatus {
	parents := []gatewayv1.RouteParentStatus{} // The field is required.
	for _, parent := range have {
		if parent.ControllerName != ControllerName {
			parents = append(parents, parent)
		}
	}
	for _, parent := range want {
		parent.Conditions = withTransitionTimes(conditionsFor(have, parent.ParentRef), parent.Conditions, now)
		parents = append(parents, parent)
	}
	return parents
}

// hasParents disregards order, so that two controllers never take turns at sorting.
func hasParents(have, want []gatewayv1.RouteParentStatus) bool {
	ours := 0
	for _, parent := range have {
		if parent.ControllerName == ControllerName {
			ours++
		}
	}
	return ours == len(want) && !slices.ContainsFunc(want, func(w gatewayv1.RouteParentStatus) bool {
		conditions := conditionsFor(have, w.ParentRef)
		return len(conditions) != len(w.Conditions) || !hasConditions(conditions, w.Conditions)
	})
}

func conditionsFor(parents []gatewayv1.RouteParentStatus, ref gatewayv1.ParentReference) []metav1.Condition {
	for _, parent := range parents {
		if parent.ControllerName == ControllerName && sameParent(parent.ParentRef, ref) {
			return parent.Conditions
		}
	}
	return nil
}

func sameParent(x, y gatewayv1.ParentReference) bool {
	return x.Name == y.Name && ptr.Equal(x.Namespace, y.Namespace) && ptr.Equal(x.SectionName, y.SectionName) && ptr.Equal(x.Port, y.Port)
}
