package doctor

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// checkCapacity warns if more tenants depend on the host's controllers to stop their controller
// managers than those can stop in time.
func (r *rbacChecker) checkCapacity(ctx context.Context, tenants []admin.TenantRecords, dependents []dependent.Dependent) {
	if r == nil || len(tenants) <= dependent.StoppedByHost || !slices.ContainsFunc(dependents, dependent.Dependent.HasPods) {
		return
	}
	var waiting int
	for _, t := range tenants {
		if waiting > dependent.StoppedByHost {
			break
		} else if t.Inactive == "" && !r.mayStopPods(ctx, t.Namespace) {
			waiting++
		}
	}
	if waiting > dependent.StoppedByHost {
		r.host.add(Warning, checkRBAC,
			fmt.Sprintf("the prober may not stop pods, and a stock host stops only about %d of these %d tenants in time if all are cut off at once", dependent.StoppedByHost, len(tenants)),
			fmt.Sprintf("Let %s list replicasets, patch replicasets/scale, and list and delete pods in the tenants' namespaces.", r.user))
	}
}

// mayStopPods is true if the host cannot be asked, which the other checks report.
func (r *rbacChecker) mayStopPods(ctx context.Context, namespace string) bool {
	for _, need := range []permission{
		{verb: "delete", resource: corev1.Resource("pods")},
		{verb: "list", resource: corev1.Resource("pods")},
		{verb: "list", resource: appsv1.Resource("replicasets")},
		{verb: "patch", resource: appsv1.Resource("replicasets"), subresource: "scale"},
	} {
		allowed, err := r.allowed(ctx, need)
		if need.namespace = namespace; err == nil && !allowed {
			allowed, err = r.allowed(ctx, need)
		}
		if err == nil && !allowed {
			return false
		}
	}
	return true
}
