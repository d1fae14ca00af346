package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	networkingv1 "github.com/holdfast-k8s/holdfast/api/networking/v1"
	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// A policy is an LBPolicy, a GCPBackendPolicy or a HealthCheckPolicy. It applies to a
// Service as used by the routes of its own namespace, which is its scope. So it can name
// a Service anywhere, and still change nothing for anybody else.
type policy struct {
	Ref
	revision
	service Ref
	// settings are those of the last valid version, or nil if there has been none.
	*settings
	invalid error
	// guards are the fields that ask for a check of access which the gateway cannot make.
	guards []string

	attached metav1.Condition
}

// settings are what a policy asks for. One policy decides on a target's traffic, and one on its health check.
type settings struct {
	traffic *table.Policy
	check   *healthCheck
	// ignored are the fields that have no effect.
	ignored []string
}

func targetOf(obj Object) (_ v1alpha1.TargetReference, isPolicy bool) {
	switch obj := obj.(type) {
	case *v1alpha1.LBPolicy:
		return obj.Spec.TargetRef, true
	case *networkingv1.GCPBackendPolicy:
		return obj.Spec.TargetRef, true
	case *networkingv1.HealthCheckPolicy:
		return obj.Spec.TargetRef, true
	}
	return v1alpha1.TargetReference{}, false
}

func serviceOf(policy Object, target v1alpha1.TargetReference) Ref {
	return newRef(kindService, valueOr(target.Namespace, policy.GetNamespace()), target.Name)
}

// readPolicy needs nothing but the object, and so comes before any part is made.
func (g *Graph) readPolicy(c *cell) {
	target, exists := targetOf(c.object)
	if !exists {
		delete(g.policies, c.ref)
		return
	}
	p := &policy{Ref: c.ref, revision: revisionOf(c.object), service: serviceOf(c.object, target)}
	if old := g.policies[c.ref]; old != nil {
		if p.attached = old.attached; old.service != p.service {
			delete(g.lastValid, c.ref) // Those settings were not meant for this Service.
		}
	}
	p.settings, p.invalid = parseOrKeep(g, c.object, parseSettings)
	if object, ok := c.object.(*networkingv1.GCPBackendPolicy); ok && Kind(target.Kind) == kindService {
		p.guards = guardsOf(object)
	}
	g.policies[c.ref] = p
}

// policiesOn returns those of a Service, from the oldest.
func (g *Graph) policiesOn(service Ref) (policies []*policy) {
	for _, object := range members[Object](g, service.as(groupPolicies)) {
		if p := g.policies[RefOf(object)]; p != nil { // The others are BackendTLSPolicies.
			policies = append(policies, p)
		}
	}
	return policies
}

// winners returns the oldest of a scope's policies for the traffic, and the oldest for the health check. One that asks
// for both gets both or neither.
func winners(policies []*policy, scope string) (traffic, check *policy) {
	for _, p := range policies {
		if p.Namespace != scope || p.settings == nil || p.traffic != nil && traffic != nil || p.check != nil && check != nil {
			continue
		}
		if p.traffic != nil {
			traffic = p
		}
		if p.check != nil {
			check = p
		}
	}
	return traffic, check
}

// policyOf returns the settings for a backend. As on GKE, one of GKE's present kinds in the Service's own namespace
// also applies to the routes of others, unless they have a policy of their own.
func (g *Graph) policyOf(scope string, service Ref) (settings table.Policy, _ *healthCheck) {
	policies := g.policiesOn(service)
	traffic, check := winners(policies, scope)
	ownTraffic, ownCheck := winners(policies, service.Namespace)
	if traffic == nil && ownTraffic != nil && ownTraffic.Kind != kindLBPolicy {
		traffic = ownTraffic
	}
	if check == nil && ownCheck != nil && ownCheck.Kind != kindLBPolicy {
		check = ownCheck
	}
	if traffic != nil {
		settings = *traffic.traffic
	}
	if check == nil {
		return settings, nil
	}
	return settings, check.check
}

// guardOf says why a Service must not be served. A guard counts even in a policy that is invalid, or has lost a conflict.
func (g *Graph) guardOf(scope string, service Ref) *problem {
	for _, p := range g.policiesOn(service) {
		if len(p.guards) > 0 && (p.Namespace == scope || p.Namespace == service.Namespace) {
			return newProblem(networkingv1.ReasonNotEnforceable, "%s is not served: only Google Cloud can enforce %s of %s",
				service, strings.Join(p.guards, " and "), p.Ref)
		}
	}
	return nil
}

// attachPolicy makes a policy's status.
func (g *Graph) attachPolicy(c *cell) {
	p := g.policies[c.ref]
	if p == nil {
		return
	}
	service, refused := g.targetProblem(p)
	switch {
	case len(p.guards) > 0:
		refused = g.guardOf(p.Namespace, p.service)
	case p.invalid != nil && p.settings != nil && refused == nil:
		refused = newProblem(v1alpha1.ReasonInvalid, "The last valid version stays in effect. %v", p.invalid)
	case p.invalid != nil:
		refused = newProblem(v1alpha1.ReasonInvalid, "%v", p.invalid)
	}
	p.attached = condition(v1alpha1.ConditionAttached, p.generation, refused)
	if refused == nil {
		ignored := p.ignored
		if p.check != nil && p.check.portName != "" && p.check.portIn(service) == nil {
			ignored = append(slices.Clone(ignored), "portName, since the Service has no such port")
		}
		if len(ignored) > 0 {
			p.attached.Message = "Ignored: " + strings.Join(ignored, "; ")
		}
	}
	g.restate(c.ref)
}

func (g *Graph) targetProblem(p *policy) (*corev1.Service, *problem) {
	if !slices.ContainsFunc(routeKinds, func(kind Kind) bool { return g.permits(referrer{kind, p.Namespace}, p.service) }) {
		return nil, newProblem(v1alpha1.ReasonTargetNotFound, "No ReferenceGrant lets this namespace's routes use %s", p.service)
	}
	service := get[*corev1.Service](g, p.service)
	if service == nil {
		return nil, newProblem(v1alpha1.ReasonTargetNotFound, "There is no %s", p.service)
	}
	traffic, check := winners(g.policiesOn(p.service), p.Namespace)
	if p.settings == nil || p == traffic || p == check {
		return service, nil
	}
	older := cmp.Or(check, traffic)
	if p.traffic != nil {
		older = cmp.Or(traffic, check)
	}
	return service, newProblem(v1alpha1.ReasonConflicted, "The older %s %s has the same target", older.Kind, older.Name)
}

func checkTarget(ref v1alpha1.TargetReference) error {
	if ref.Group != corev1.GroupName || Kind(ref.Kind) != kindService {
		return fmt.Errorf(`spec.targetRef: must have group "" and kind "Service", not %q and %q`, ref.Group, ref.Kind)
	}
	return nil
}

// Policy updates an LBPolicy's status.
func (s Statuses) Policy(object *v1alpha1.LBPolicy) *v1alpha1.LBPolicy {
	updated := *object
	return ifChanged(&updated, s.updatePolicy(object, &updated.Status.Conditions))
}

// BackendPolicy updates a GCPBackendPolicy's status.
func (s Statuses) BackendPolicy(object *networkingv1.GCPBackendPolicy) *networkingv1.GCPBackendPolicy {
	updated := *object
	return ifChanged(&updated, s.updatePolicy(object, &updated.Status.Conditions))
}

// HealthCheckPolicy updates a HealthCheckPolicy's status.
func (s Statuses) HealthCheckPolicy(object *networkingv1.HealthCheckPolicy) *networkingv1.HealthCheckPolicy {
	updated := *object
	return ifChanged(&updated, s.updatePolicy(object, &updated.Status.Conditions))
}

// signature begins the messages on the kinds that GKE's controller may write to as well.
const signature = "For " + ControllerName + "."

func (s Statuses) updatePolicy(object Object, conditions *[]metav1.Condition) (changed bool) {
	p := s.Graph.policies[RefOf(object)]
	if p == nil || p.revision != revisionOf(object) {
		return false
	}
	want := []metav1.Condition{p.attached}
	if p.Kind != kindLBPolicy {
		want[0].Message = strings.TrimSpace(signature + " " + p.attached.Message)
		// Two controllers must not take turns at one condition.
		if have := meta.FindStatusCondition(*conditions, v1alpha1.ConditionAttached); have != nil && !strings.HasPrefix(have.Message, signature) {
			want[0].Type = annotationPrefix + v1alpha1.ConditionAttached
		}
	}
	if hasConditions(*conditions, want) {
		return false
	}
	*conditions = merged(*conditions, want, s.Now)
	return true
}
