package weeds

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The rights to follow Services, of which a weeder needs one.
var (
	EndpointSlices = rbacv1.PolicyRule{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: []string{"list", "watch"}}
	Endpoints      = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"endpoints"}, Verbs: []string{"list", "watch"}}
)

// Events is the right to write them, which is optional outside the Lease's namespace.
var Events = rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create"}}

// Grants returns the rights that docs/weeder.md requires, which are a part of what
// Gardener grants, and more in all namespaces. Those must include a kind of endpoints.
func Grants(leaseNamespace string, more ...rbacv1.PolicyRule) []lab.Grant {
	leases := func(names []string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: names, Verbs: verbs}
	}
	pods := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list", "watch", "delete"}}
	return []lab.Grant{
		{Rules: append([]rbacv1.PolicyRule{pods}, more...)},
		{Namespace: leaseNamespace, Rules: []rbacv1.PolicyRule{
			leases(nil, "create"), leases([]string{"dwd-weeder-leader-election"}, "get", "update"), Events,
		}},
	}
}
