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

// A tlsPolicy is a BackendTLSPolicy. Unlike the other policies, an invalid one still claims
// its target: requests then fail, rather than go out in the clear.
type tlsPolicy struct {
	revision
	settings table.BackendTLS

	invalid, conflict, unresolved *problem
	// ancestors are the Gateways with a route to one of its targets.
	ancestors []*parent
}

// A tlsTarget is a port of a Service by its name, or with no name all its ports.
type tlsTarget struct {
	service Ref
	port    string
}

func tlsTargets(object *gatewayv1.BackendTLSPolicy) (targets []tlsTarget) {
	for _, ref := range object.Spec.TargetRefs {
		if ref.Group == corev1.GroupName && Kind(ref.Kind) == kindService {
			targets = append(targets, tlsTarget{newRef(kindService, object.Namespace, string(ref.Name)), valueOr(ref.SectionName, "")})
		}
	}
	return targets
}

// tlsPoliciesOn returns those with exactly this target, from the oldest.
func (g *Graph) tlsPoliciesOn(target tlsTarget) []*gatewayv1.BackendTLSPolicy {
	return slices.DeleteFunc(members[*gatewayv1.BackendTLSPolicy](g, target.service.as(groupPolicies)),
		func(object *gatewayv1.BackendTLSPolicy) bool { return !slices.Contains(tlsTargets(object), target) })
}

func (g *Graph) makeTLSPolicy(c *cell) {
	delete(g.tlsPolicies, c.ref)
	if object, _ := c.object.(*gatewayv1.BackendTLSPolicy); object != nil {
		policy := g.newTLSPolicy(object)
		for _, target := range tlsTargets(object) {
			if oldest := g.tlsPoliciesOn(target)[0]; oldest != object {
				policy.conflict = newProblem(gatewayv1.PolicyReasonConflicted, "The older policy %s applies to %s", oldest.Name, target.service)
			}
		}
		g.tlsPolicies[c.ref] = policy
	}
	g.changed(c)
	g.update.needsLayout = true
}

func (g *Graph) newTLSPolicy(object *gatewayv1.BackendTLSPolicy) *tlsPolicy {
	spec := object.Spec.Validation
	policy := &tlsPolicy{revision: revisionOf(object), settings: table.BackendTLS{ServerName: string(spec.Hostname)}}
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
	policy.settings.Roots, policy.unresolved = g.authorities(object.Namespace, refs, string(gatewayv1.BackendTLSPolicyReasonInvalidKind))
	if policy.settings.Roots == nil {
		policy.invalid = newProblem(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "No authority is left to check the backend's certificate against")
	}
	return policy
}

// tlsPoliciesOf returns all that target a port. The first is the one that applies.
func (g *Graph) tlsPoliciesOf(service Ref, port corev1.ServicePort) []*tlsPolicy {
	objects := g.tlsPoliciesOn(tlsTarget{service, ""})
	if port.Name != "" {
		objects = append(g.tlsPoliciesOn(tlsTarget{service, port.Name}), objects...)
	}
	var policies []*tlsPolicy
	for _, object := range objects {
		policies = append(policies, g.tlsPolicies[g.read(RefOf(object)).ref])
	}
	return policies
}

func (g *Graph) findAncestors() {
	for ref, policy := range g.tlsPolicies {
		policy.ancestors = nil
		g.restate(ref)
	}
	for _, r := range g.routes {
		for _, policy := range r.tlsPolicies {
			for _, a := range r.attachments {
				if gateway := a.listener.parent.gateway; a.served() && !slices.Contains(policy.ancestors, gateway) {
					policy.ancestors = append(policy.ancestors, gateway)
				}
			}
		}
	}
}

// BackendTLSPolicy updates a BackendTLSPolicy's status. Its entries differ from a
// route's only in the names of their fields.
func (s Statuses) BackendTLSPolicy(object *gatewayv1.BackendTLSPolicy) *gatewayv1.BackendTLSPolicy {
	policy := s.Graph.tlsPolicies[RefOf(object)]
	if policy == nil || policy.revision != revisionOf(object) {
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
			ParentRef:      gatewayv1.ParentReference{Namespace: new(gatewayv1.Namespace(g.Namespace)), Name: gatewayv1.ObjectName(g.Name)},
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
