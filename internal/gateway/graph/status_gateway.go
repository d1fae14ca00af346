package graph

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

func (s Statuses) parentOf(object Object) *parent {
	if p := s.Graph.parents[RefOf(object)]; p != nil && p.revision == revisionOf(object) {
		return p
	}
	return nil
}

// Gateway updates a Gateway's status.
func (s Statuses) Gateway(object *gatewayv1.Gateway) *gatewayv1.Gateway {
	p := s.parentOf(object)
	if p == nil {
		return nil
	}
	status := gatewayv1.GatewayStatus{
		Listeners:  s.listeners(p, object),
		Conditions: merged(object.Status.Conditions, p.gatewayConditions(s.Unserved), s.Now, string(gatewayv1.GatewayConditionInsecureFrontendValidationMode)),
	}
	for _, address := range p.advertised {
		kind := gatewayv1.HostnameAddressType
		if isIP(address) {
			kind = gatewayv1.IPAddressType
		}
		status.Addresses = append(status.Addresses, gatewayv1.GatewayStatusAddress{Type: &kind, Value: address})
	}
	// Without sets the field stays out, since an older CRD would drop it at every write.
	if len(p.sets) > 0 {
		status.AttachedListenerSets = new(int32)
		for _, set := range p.sets {
			if set.accepted(s.Unserved).Status == metav1.ConditionTrue {
				*status.AttachedListenerSets++
			}
		}
	}
	updated := *object
	updated.Status = status
	return ifChanged(&updated, !equality.Semantic.DeepEqual(object.Status, status))
}

// ListenerSet updates a ListenerSet's status.
func (s Statuses) ListenerSet(object *gatewayv1.ListenerSet) *gatewayv1.ListenerSet {
	p := s.parentOf(object)
	if p == nil {
		return nil
	}
	accepted := p.accepted(s.Unserved)
	var notProgrammed *problem
	if accepted.Status != metav1.ConditionTrue {
		notProgrammed = &problem{accepted.Reason, accepted.Message}
	} else if len(p.gateway.bound) == 0 {
		notProgrammed = newProblem("ParentNotProgrammed", "The Gateway has no address")
	}
	want := []metav1.Condition{accepted, condition(gatewayv1.ListenerSetConditionProgrammed, p.generation, notProgrammed)}
	status := gatewayv1.ListenerSetStatus{Conditions: merged(object.Status.Conditions, want, s.Now)}
	for _, l := range s.listeners(p, object) {
		status.Listeners = append(status.Listeners, gatewayv1.ListenerEntryStatus(l))
	}
	updated := *object
	updated.Status = status
	return ifChanged(&updated, !equality.Semantic.DeepEqual(object.Status, status))
}

func listenersInStatus(object Object) (listeners []gatewayv1.ListenerStatus) {
	switch object := object.(type) {
	case *gatewayv1.Gateway:
		return object.Status.Listeners
	case *gatewayv1.ListenerSet:
		for _, l := range object.Status.Listeners {
			listeners = append(listeners, gatewayv1.ListenerStatus(l))
		}
	}
	return listeners
}

func (s Statuses) listeners(p *parent, object Object) (statuses []gatewayv1.ListenerStatus) {
	old := listenersInStatus(object)
	for _, l := range p.listeners {
		var have []metav1.Condition
		if i := slices.IndexFunc(old, func(status gatewayv1.ListenerStatus) bool { return status.Name == l.spec.Name }); i >= 0 {
			have = old[i].Conditions
		}
		status := gatewayv1.ListenerStatus{Name: l.spec.Name, AttachedRoutes: l.attached, Conditions: merged(have, l.conditions(s.Unserved), s.Now,
			string(gatewayv1.ListenerConditionConflicted), string(gatewayv1.ListenerConditionOverlappingTLSConfig))}
		for _, kind := range l.kinds {
			status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// accepted is true for as long as one listener is served.
func (p *parent) accepted(unserved map[string]error) metav1.Condition {
	var invalid []string
	for _, l := range p.listeners {
		if cmp.Or(l.invalid(), l.unavailable(unserved)) != nil {
			invalid = append(invalid, string(l.spec.Name))
		}
	}
	if p.refused != nil || len(invalid) == 0 {
		return condition(gatewayv1.GatewayConditionAccepted, p.generation, p.refused)
	}
	notValid := newProblem(gatewayv1.GatewayReasonListenersNotValid, "Listeners that are not served: %s", strings.Join(invalid, ", "))
	if len(invalid) == len(p.listeners) {
		return condition(gatewayv1.GatewayConditionAccepted, p.generation, notValid)
	}
	return warning(gatewayv1.GatewayConditionAccepted, p.generation, notValid)
}

func (p *parent) gatewayConditions(unserved map[string]error) []metav1.Condition {
	accepted, notProgrammed := p.accepted(unserved), p.noAddress
	if p.refused != nil {
		notProgrammed = newProblem(gatewayv1.GatewayReasonInvalid, "%s", p.refused.message)
	} else if accepted.Status != metav1.ConditionTrue {
		notProgrammed = newProblem(gatewayv1.GatewayReasonInvalid, "No listener is served")
	}
	conditions := []metav1.Condition{accepted, condition(gatewayv1.GatewayConditionProgrammed, p.generation, notProgrammed)}
	if slices.ContainsFunc(p.listeners, func(l *listener) bool { return l.ClientValidation != nil && l.ClientValidation.Optional }) {
		conditions = append(conditions, warning(gatewayv1.GatewayConditionInsecureFrontendValidationMode, p.generation,
			newProblem(gatewayv1.GatewayReasonConfigurationChanged, "Clients without a valid certificate are admitted")))
	}
	return conditions
}

func (l *listener) conditions(unserved map[string]error) []metav1.Condition {
	generation, unavailable, conflict := l.parent.generation, l.unavailable(unserved), l.conflict
	if l.displaced != nil && l.displaced.reason != string(gatewayv1.ListenerReasonPortUnavailable) {
		conflict = l.displaced
	}
	var notProgrammed *problem
	switch p := cmp.Or(l.parent.refused, l.invalid(), unavailable); {
	case conflict != nil && l.parent.Kind == kindListenerSet:
		notProgrammed = conflict
	case p != nil:
		notProgrammed = newProblem(gatewayv1.ListenerReasonInvalid, "%s", p.message)
	case len(l.parent.gateway.bound) == 0:
		notProgrammed = newProblem(gatewayv1.ListenerReasonPending, "The Gateway has no address")
	}

	accepted := condition(gatewayv1.ListenerConditionAccepted, generation, cmp.Or(l.refused, l.conflict, l.tls.noAuthority, unavailable))
	if record := newRecord(site{l.socket, l.Hostname}); l.held && accepted.Message == "" {
		accepted.Message = record
	} else if l.held && l.tls.noAuthority != nil {
		accepted.Message += ". " + record
	}
	conditions := []metav1.Condition{
		accepted,
		condition(gatewayv1.ListenerConditionResolvedRefs, generation, cmp.Or(l.tls.unresolved, l.wrongKind)),
		condition(gatewayv1.ListenerConditionProgrammed, generation, notProgrammed),
	}
	if conflict != nil {
		conditions = append(conditions, warning(gatewayv1.ListenerConditionConflicted, generation, conflict))
	} else if l.overlap != nil {
		conditions = append(conditions, warning(gatewayv1.ListenerConditionOverlappingTLSConfig, generation, l.overlap))
	}
	return conditions
}
