package graph

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	// routeConflicted is true on a route that is accepted for only some of its names.
	routeConflicted = annotationPrefix + "Conflicted"
	// The reasons for which a route does not get a name.
	reasonHostnameConflict, reasonKindConflict = "HostnameConflict", "RouteKindConflict"
)

// Route updates the status of a route of any kind.
func (s Statuses) Route(object Object) Object {
	c := s.Graph.cells[RefOf(object)]
	if c == nil || c.object == nil || revisionOf(c.object) != revisionOf(object) {
		return nil
	}
	var want []gatewayv1.RouteParentStatus
	if c.route != nil {
		refs, _, _ := partsOfRoute(object)
		for _, p := range c.route.parents {
			want = append(want, gatewayv1.RouteParentStatus{ParentRef: refs[p.index], ControllerName: ControllerName, Conditions: c.route.conditions(p)})
		}
	}
	have := routeStatusOf(object).Parents
	if hasParents(have, want) {
		return nil
	}
	updated := object.(runtime.Object).DeepCopyObject().(Object)
	routeStatusOf(updated).Parents = mergedParents(have, want, s.Now)
	return updated
}

func routeStatusOf(route Object) *gatewayv1.RouteStatus {
	_, _, status := partsOfRoute(route)
	return status
}

func (r *route) conditions(p routeParent) []metav1.Condition {
	held, conflict := p.outcome()
	refused := p.refused
	if refused == nil && !slices.ContainsFunc(p.attachments, (*attachment).served) {
		refused, conflict = conflict, nil
	}
	accepted := condition(gatewayv1.RouteConditionAccepted, r.generation, refused)
	if refused == nil {
		accepted.Message = newRecord(held...)
	}
	conditions := []metav1.Condition{accepted, condition(gatewayv1.RouteConditionResolvedRefs, r.generation, r.unresolved)}
	if refused == nil && r.dropped != nil {
		conditions = append(conditions, warning(gatewayv1.RouteConditionPartiallyInvalid, r.generation, r.dropped))
	}
	if conflict != nil {
		conditions = append(conditions, warning(routeConflicted, r.generation, conflict))
	}
	return conditions
}

// outcome returns the sites that a route holds through one reference, and why it lacks others.
func (p routeParent) outcome() (held []site, conflict *problem) {
	var lost []string
	for _, a := range p.attachments {
		if a.wrongKind {
			conflict = newProblem(reasonKindConflict, "An HTTPRoute and a GRPCRoute cannot share a hostname, and on listener %s one of the other kind has precedence", a.listener.spec.Name)
		}
		for _, c := range a.claims {
			if s := (site{a.listener.socket, c.name}); c.held {
				held = append(held, s)
			} else if c.lost && !slices.Contains(lost, s.String()) {
				lost = append(lost, s.String())
			}
		}
	}
	if len(lost) > 0 {
		conflict = newProblem(reasonHostnameConflict, "Another namespace holds %s, or a name that overlaps it", strings.Join(lost, ", "))
	}
	return held, conflict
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
	return x.Name == y.Name && valueOr(x.Kind, string(kindGateway)) == valueOr(y.Kind, string(kindGateway)) &&
		ptr.Equal(x.Namespace, y.Namespace) && ptr.Equal(x.SectionName, y.SectionName) && ptr.Equal(x.Port, y.Port)
}
