package graph

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// maxAncestors is how many entries the status of a BackendTLSPolicy can have.
const maxAncestors = 16

// A tlsPolicy is a BackendTLSPolicy. Unlike an LBPolicy, an invalid one still claims
// its target: requests then fail, rather than go out in the clear.
type tlsPolicy struct {
	object   *gatewayv1.BackendTLSPolicy
	settings table.BackendTLS

	invalid, conflict, unresolved *problem
	// ancestors are the Gateways with a route to one of its targets.
	ancestors []*gateway
}

// A tlsTarget is a port of a Service by its name, or with no name all its ports.
type tlsTarget struct {
	service Ref
	port    string
}

func (b *build) addTLSPolicies(objects []*gatewayv1.BackendTLSPolicy) {
	oldestFirst := func(x, y *gatewayv1.BackendTLSPolicy) int { return byAge(&x.ObjectMeta, &y.ObjectMeta) }
	for _, object := range slices.SortedFunc(slices.Values(objects), oldestFirst) {
		policy := b.newTLSPolicy(object)
		b.graph.tlsPolicies[revisionOf(object)] = policy
		for _, ref := range object.Spec.TargetRefs {
			if ref.Group != corev1.GroupName || Kind(ref.Kind) != KindService {
				continue
			}
			target := tlsTarget{newRef(KindService, object.Namespace, string(ref.Name)), valueOr(ref.SectionName, "")}
			if older := b.tlsPolicies[target]; len(older) > 0 {
				policy.conflict = newProblem(gatewayv1.PolicyReasonConflicted, "The older policy %s applies to %s", older[0].object.Name, target.service)
			}
			b.tlsPolicies[target] = append(b.tlsPolicies[target], policy)
		}
	}
}

func (b *build) newTLSPolicy(object *gatewayv1.BackendTLSPolicy) *tlsPolicy {
	spec := object.Spec.Validation
	policy := &tlsPolicy{object: object, settings: table.BackendTLS{ServerName: string(spec.Hostname)}}
	for _, name := range spec.SubjectAltNames {
		policy.settings.AltNames = append(policy.settings.AltNames, cmp.Or(string(name.Hostname), string(name.URI)))
	}
	if valueOr(spec.WellKnownCACertificates, "") == string(gatewayv1.WellKnownCACertificatesSystem) {
		return policy
	}

	var refs []gatewayv1.ObjectReference
	for _, ref := range spec.CACertificateRefs {
		refs = append(refs, gatewayv1.ObjectReference{Group: ref.Group, Kind: ref.Kind, Name: ref.Name})
	}
	policy.settings.Roots, policy.unresolved = b.authorities(object.Namespace, refs, string(gatewayv1.BackendTLSPolicyReasonInvalidKind))
	if policy.settings.Roots == nil {
		policy.invalid = newProblem(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "No authority is left to check the backend's certificate against")
	}
	return policy
}

// tlsPoliciesOf returns all that target a port. The first is the one that applies.
func (b *build) tlsPoliciesOf(service Ref, port corev1.ServicePort) []*tlsPolicy {
	general := b.tlsPolicies[tlsTarget{service, ""}]
	if port.Name == "" {
		return general
	}
	return slices.Concat(b.tlsPolicies[tlsTarget{service, port.Name}], general)
}

func (p *tlsPolicy) usedBy(g *gateway) {
	if !slices.Contains(p.ancestors, g) {
		p.ancestors = append(p.ancestors, g)
	}
}

// BackendTLSPolicy updates a BackendTLSPolicy's status. Its entries differ from a
// route's only in the names of their fields.
func (s Statuses) BackendTLSPolicy(object *gatewayv1.BackendTLSPolicy) *gatewayv1.BackendTLSPolicy {
	policy := s.Graph.tlsPolicies[revisionOf(object)]
	if policy == nil {
		return nil
	}
	var have, want []gatewayv1.RouteParentStatus
	room := maxAncestors
	for _, a := range object.Status.Ancestors {
		have = append(have, gatewayv1.RouteParentStatus{ParentRef: a.AncestorRef, ControllerName: a.ControllerName, Conditions: a.Conditions})
		if a.ControllerName != ControllerName {
			room--
		}
	}
	for _, g := range policy.ancestors[:min(len(policy.ancestors), max(0, room))] {
		want = append(want, gatewayv1.RouteParentStatus{
			ParentRef:      gatewayv1.ParentReference{Namespace: new(gatewayv1.Namespace(g.object.Namespace)), Name: gatewayv1.ObjectName(g.object.Name)},
			ControllerName: ControllerName,
			Conditions: []metav1.Condition{
				condition(gatewayv1.PolicyConditionAccepted, object.Generation, cmp.Or(policy.conflict, policy.invalid)),
				condition(gatewayv1.BackendTLSPolicyConditionResolvedRefs, object.Generation, policy.unresolved),
			},
		})
	}
	if hasParents(have, want) {
		return nil
	}

	updated := *object
	updated.Status.Ancestors = []gatewayv1.PolicyAncestorStatus{} // The field is required.
	for _, p := range mergedParents(have, want, s.Now) {
		updated.Status.Ancestors = append(updated.Status.Ancestors,
			gatewayv1.PolicyAncestorStatus{AncestorRef: p.ParentRef, ControllerName: p.ControllerName, Conditions: p.Conditions})
	}
	return &updated
}
