package player

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// revisionAnnotation is on the pods of each template but the first.
const revisionAnnotation = "lab.holdfast.dev/revision"

// The target is what package podmetrics reports by default, so at first the size is right.
const autoscaler = `
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: %[1]s}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}
  minReplicas: %d
  maxReplicas: %d
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: AverageValue, averageValue: 10m}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 0}
`

func (c *Cluster) startAutoscaler(ctx context.Context) (err error) {
	if c.metrics, err = podmetrics.Start(ctx, c.tenant); err != nil {
		return err
	}
	return c.applyAutoscaler(ctx, 1)
}

func (c *Cluster) applyAutoscaler(ctx context.Context, minReplicas int) error {
	return c.tenant.Apply(ctx, fmt.Appendf(nil, autoscaler, web.Name, minReplicas, c.scenario.Replicas()))
}

// autoscale takes all load away, so that the autoscaler wants its minimum.
func (c *Cluster) autoscale(ctx context.Context, replicas int) error {
	if err := c.applyAutoscaler(ctx, replicas); err != nil {
		return err
	}
	c.metrics.Set(podmetrics.Match{}, podmetrics.Usage{})
	return nil
}

func (c *Cluster) scale(ctx context.Context, replicas int) error {
	return c.patchDeployment(ctx, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
}

func (c *Cluster) rollOut(ctx context.Context, strategy appsv1.DeploymentStrategyType) error {
	c.revision++
	return c.patchDeployment(ctx, fmt.Appendf(nil,
		`{"spec":{"strategy":{"type":%q,"rollingUpdate":null},"template":{"metadata":{"annotations":{%q:"%d"}}}}}`,
		strategy, revisionAnnotation, c.revision))
}

func (c *Cluster) patchDeployment(ctx context.Context, patch []byte) error {
	_, err := c.tenant.Client.AppsV1().Deployments(metav1.NamespaceDefault).Patch(ctx, web.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (c *Cluster) stopPods(ctx context.Context, nodes []string) error {
	pods := c.caches.pods.List()
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		i := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node && pod.DeletionTimestamp == nil })
		if i < 0 {
			return fmt.Errorf("%s has no pod", node)
		}
		c.stoppedPods[node] = pods[i].Name
		if err := c.nodes.RefuseConnections(ctx, pods[i], true); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) resumePods(ctx context.Context, nodes []string) error {
	for _, node := range nodes {
		pod, ok := c.caches.pods.Get(cache.NewObjectName(metav1.NamespaceDefault, c.stoppedPods[node]))
		if !ok {
			return fmt.Errorf("%s has no pod that was stopped", node)
		}
		if err := c.nodes.RefuseConnections(ctx, pod, false); err != nil {
			return err
		}
	}
	return nil
}
