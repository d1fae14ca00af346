package graph

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// A referrer is an object of the Gateway API, as far as a ReferenceGrant cares.
type referrer struct {
	kind      Kind
	namespace string
}

// permits is asked before an object is looked up, so that a status never tells
// what exists in a namespace that has granted nothing.
func (g *Graph) permits(from referrer, to Ref) bool {
	if from.namespace == to.Namespace {
		return true
	}
	admits := func(f gatewayv1.ReferenceGrantFrom) bool {
		return f.Group == gatewayv1.GroupName && Kind(f.Kind) == from.kind && string(f.Namespace) == from.namespace
	}
	offers := func(t gatewayv1.ReferenceGrantTo) bool {
		return t.Group == corev1.GroupName && Kind(t.Kind) == to.Kind && valueOr(t.Name, to.Name) == to.Name
	}
	return slices.ContainsFunc(g.read(newRef(groupGrants, to.Namespace, "")).members, func(c *cell) bool {
		grant := c.object.(*gatewayv1.ReferenceGrant)
		return slices.ContainsFunc(grant.Spec.From, admits) && slices.ContainsFunc(grant.Spec.To, offers)
	})
}

// notPermitted has the reason that listeners and routes share.
func notPermitted(to Ref) *problem {
	return newProblem(gatewayv1.RouteReasonRefNotPermitted, "No ReferenceGrant allows the reference to %s", to)
}
