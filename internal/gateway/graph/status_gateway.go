package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Gateway updates a Gateway's status.
func (s Statuses) Gateway(object *gatewayv1.Gateway) *gatewayv1.Gateway {
	g := s.Graph.gateways[revisionOf(object)]
	if g == nil {
		return nil
	}
	var status gatewayv1.GatewayStatus
	for _, addr := range g.advertised {
		status.Addresses = append(status.Addresses, gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: addr.String()})
	}
	for _, l := range g.listeners {
		listener := g.listenerStatus(l, s.Unserved)
		var have []metav1.Condition
		if i := slices.IndexFunc(object.Status.Listeners, func(old gatewayv1.ListenerStatus) bool { return old.Name == listener.Name }); i >= 0 {
			have = object.Status.Listeners[i].Conditions
		}
		listener.Conditions = merged(have, listener.Conditions, s.Now, string(gatewayv1.ListenerConditionConflicted))
		status.Listeners = append(status.Listeners, listener)
	}
	status.Conditions = merged(object.Status.Conditions, g.conditions(s.Unserved), s.Now, string(gatewayv1.GatewayConditionInsecureFrontendValidationMode))

	if equality.Semantic.DeepEqual(object.Status, status) {
		return nil
	}
	updated := *object
	updated.Status = status
	return &updated
}

func (g *gateway) conditions(unserved map[string]error) []metav1.Condition {
	generation := g.object.Generation
	var invalid []string
	for _, l := range g.listeners {
		if cmp.Or(l.invalid(), l.unavailable(unserved)) != nil {
			invalid = append(invalid, string(l.spec.Name))
		}
	}

	accepted := condition(gatewayv1.GatewayConditionAccepted, generation, g.refused)
	notProgrammed := g.noAddress
	switch notValid := newProblem(gatewayv1.GatewayReasonListenersNotValid, "Listeners that are not served: %s", strings.Join(invalid, ", ")); {
	case g.refused != nil:
		notProgrammed = newProblem(gatewayv1.GatewayReasonInvalid, "%s", g.refused.message)
	case len(invalid) == len(g.listeners):
		accepted = condition(gatewayv1.GatewayConditionAccepted, generation, notValid)
		notProgrammed = newProblem(gatewayv1.GatewayReasonInvalid, "No listener is served")
	case len(invalid) > 0:
		accepted = warning(gatewayv1.GatewayConditionAccepted, generation, notValid)
	}

	conditions := []metav1.Condition{accepted, condition(gatewayv1.GatewayConditionProgrammed, generation, notProgrammed)}
	if slices.ContainsFunc(g.listeners, func(l *listener) bool { return l.ClientValidation != nil && l.ClientValidation.Optional }) {
		conditions = append(conditions, warning(gatewayv1.GatewayConditionInsecureFrontendValidationMode, generation,
			newProblem(gatewayv1.GatewayReasonConfigurationChanged, "Clients without a valid certificate are admitted")))
	}
	return conditions
}

func (g *gateway) listenerStatus(l *listener, unserved map[string]error) gatewayv1.ListenerStatus {
	generation := g.object.Generation
	unavailable := l.unavailable(unserved)
	var notProgrammed *problem
	if p := cmp.Or(g.refused, l.invalid(), unavailable); p != nil {
		notProgrammed = newProblem(gatewayv1.ListenerReasonInvalid, "%s", p.message)
	} else if len(g.bound) == 0 {
		notProgrammed = newProblem(gatewayv1.ListenerReasonPending, "The Gateway has no address")
	}

	status := gatewayv1.ListenerStatus{Name: l.spec.Name, AttachedRoutes: l.attached, Conditions: []metav1.Condition{
		condition(gatewayv1.ListenerConditionAccepted, generation, cmp.Or(l.refused, l.conflict, unavailable)),
		condition(gatewayv1.ListenerConditionResolvedRefs, generation, l.unresolved),
		condition(gatewayv1.ListenerConditionProgrammed, generation, notProgrammed),
	}}
	if l.conflict != nil {
		status.Conditions = append(status.Conditions, warning(gatewayv1.ListenerConditionConflicted, generation, l.conflict))
	}
	for _, kind := range l.kinds {
		status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
	}
	return status
}
