package tenant

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// machineLister returns the nodes of a namespace that have a Machine which is
// neither Failed nor Terminating.
type machineLister func(ctx context.Context, namespace string) (map[string]bool, error)

// shootRules leave out the nodes that Gardener's machine controller must stay
// free to replace, and those that are not its own.
type shootRules struct {
	machines machineLister
	// unhealthy has, by worker pool, the conditions that get a node replaced.
	unhealthy map[string][]corev1.NodeConditionType
}

var defaultUnhealthy = []corev1.NodeConditionType{
	"KernelDeadlock", "ReadonlyFilesystem", corev1.NodeDiskPressure, corev1.NodeNetworkUnavailable,
}

// counts returns the rule for which nodes count towards a meltdown.
func (t Tenant) counts(ctx context.Context) (func(*corev1.Node) bool, error) {
	if t.shoot == nil {
		return func(node *corev1.Node) bool { return hold.ReadNode(node).Worker }, nil
	}
	backed, err := t.shoot.machines(ctx, t.Namespace)
	if err != nil {
		return nil, err
	}
	return func(node *corev1.Node) bool { return backed[node.Name] && t.shoot.inService(node) }, nil
}

func (r *shootRules) inService(node *corev1.Node) bool {
	if _, foreign := node.Annotations["node.machine.sapcloud.io/not-managed-by-mcm"]; foreign {
		return false
	}
	unhealthy := r.unhealthy[node.Labels["worker.gardener.cloud/pool"]]
	if len(unhealthy) == 0 {
		unhealthy = defaultUnhealthy
	}
	return !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(unhealthy, c.Type) ||
			c.Type == "InPlaceUpdate" && (c.Reason == "ReadyForUpdate" || c.Reason == "UpdateFailed")
	})
}
