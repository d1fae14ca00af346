package nodehold

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// Clear removes a hold's taint and condition from all nodes, and returns how many had one.
// Pods need nothing: their kubelets set them Ready again, or Kubernetes marks their nodes.
func Clear(ctx context.Context, core corev1client.CoreV1Interface) (int, error) {
	cleared := map[string]bool{}
	for {
		nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return len(cleared), err
		}
		// Each write rests on the node as it was listed, so a pass makes one for each.
		var failed error
		done := true
		for i := range nodes.Items {
			node := &nodes.Items[i]
			writes := append(untaint(node, hold.NodeVerdict{}, time.Time{}), showVerdict(node, hold.NodeVerdict{}, time.Time{})...)
			if len(writes) == 0 {
				continue
			}
			cleared[node.Name], done = true, false
			if err := writes[0].send(ctx, core); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				failed = errors.Join(failed, fmt.Errorf("node %s: %w", node.Name, err))
			}
		}
		if done || failed != nil {
			return len(cleared), failed
		}
	}
}
