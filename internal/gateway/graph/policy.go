package graph

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/api/networking/v1alpha1"
)

// A policyTarget is what at most one policy applies to: a Service, as used by the
// routes of one namespace. So a policy can name a Service anywhere, and still
// change nothing for anybody else.
type policyTarget struct {
	scope   string
	service Ref
}

// addPolicies lets the oldest valid policy on each target win.
func (b *build) addPolicies(policies []*v1alpha1.LBPolicy) {
	winners := map[policyTarget]string{}
	oldestFirst := func(x, y *v1alpha1.LBPolicy) int { return byAge(&x.ObjectMeta, &y.ObjectMeta) }
	for _, policy := range slices.SortedFunc(slices.Values(policies), oldestFirst) {
		ref := policy.Spec.TargetRef
		target := policyTarget{policy.Namespace, newRef(KindService, valueOr(ref.Namespace, policy.Namespace), ref.Name)}
		settings, err := translatePolicy(policy)
		var p *problem
		switch err = cmp.Or(checkTarget(ref), err); {
		case err != nil:
			p = newProblem(v1alpha1.ReasonInvalid, "%v", err)
		case !b.routable(target):
			p = newProblem(v1alpha1.ReasonTargetNotFound, "No ReferenceGrant lets this namespace's routes use %s", target.service)
		case b.services.find(target.service) == nil:
			p = newProblem(v1alpha1.ReasonTargetNotFound, "There is no %s", target.service)
		case winners[target] != "":
			p = newProblem(v1alpha1.ReasonConflicted, "The older LBPolicy %s has the same target", winners[target])
		default:
			winners[target], b.policies[target] = policy.Name, settings
		}
		b.graph.policies[revisionOf(policy)] = condition(v1alpha1.ConditionAttached, policy.Generation, p)
	}
}

// routable reports whether any kind of route in a target's scope may use its Service.
func (b *build) routable(target policyTarget) bool {
	return slices.ContainsFunc([]Kind{kindHTTPRoute, kindGRPCRoute, kindTLSRoute, kindTCPRoute}, func(kind Kind) bool {
		return b.permits(referrer{kind, target.scope}, target.service)
	})
}

func checkTarget(ref v1alpha1.TargetReference) error {
	if ref.Group != corev1.GroupName || Kind(ref.Kind) != KindService {
		return fmt.Errorf(`spec.targetRef: must have group "" and kind "Service", not %q and %q`, ref.Group, ref.Kind)
	}
	return nil
}
