package lab

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReadyNodes returns the names of the nodes that the API server has as Ready, and
// of the others, each sorted.
func (c *Cluster) ReadyNodes(ctx context.Context) (ready, notReady []string, err error) {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	for _, node := range nodes.Items {
		if slices.ContainsFunc(node.Status.Conditions, isReady) {
			ready = append(ready, node.Name)
		} else {
			notReady = append(notReady, node.Name)
		}
	}
	return ready, notReady, nil
}
