package weeds

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The permissions to follow Services, of which a weeder needs one.
var (
	EndpointSlices = lab.Rule("discovery.k8s.io", "endpointslices", "list", "watch")
	Endpoints      = lab.Rule("", "endpoints", "list", "watch")
)

// Events is the permission to write them, which is optional outside the Lease's namespace.
var Events = lab.Rule("", "events", "create")

// Grants returns the permissions that docs/weeder.md requires, which are a part of what
// Gardener grants, and more in all namespaces. Those must include a kind of endpoints.
func Grants(leaseNamespace string, more ...rbacv1.PolicyRule) []lab.Grant {
	election := lab.Rule("coordination.k8s.io", "leases", "get", "update")
	election.ResourceNames = []string{"dwd-weeder-leader-election"}
	pods := lab.Rule("", "pods", "list", "watch", "delete")
	return []lab.Grant{
		{Rules: append([]rbacv1.PolicyRule{pods}, more...)},
		{Namespace: leaseNamespace, Rules: []rbacv1.PolicyRule{
			lab.Rule("coordination.k8s.io", "leases", "create"), election, Events,
		}},
	}
}
