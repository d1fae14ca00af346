package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// testNodeKey is the label and the taint of a test Node.
	testNodeKey    = "holdfast.dev/doctor"
	testNodePrefix = "holdfast-doctor-"
	// deleteAdvice is for test Nodes that this run leaves behind.
	deleteAdvice = "Delete them: kubectl delete nodes -l " + testNodeKey
)

// newTestNode returns a Node without a kubelet or a Lease, which the node controller tries to
// mark after one grace period. As far as a Node can, it keeps everything else away.
//
// It has no label for its host name or operating system, so it is no new domain for a spread
// constraint, and most DaemonSets do not select it. It has no pod CIDR either, and may be given
// one: a made-up CIDR would keep a controller manager that allocates them from starting.
func newTestNode(name string, override hold.NodeOverride, zone string) *corev1.Node {
	now := metav1.Now()
	// One Ready node without a zone or without CPU ends topology aware routing for every Service.
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourcePods: resource.MustParse("0")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
			Labels: map[string]string{
				testNodeKey:                      "true",
				corev1.LabelNodeExcludeBalancers: "true",
				// It does not count in its zone's share of unready nodes, which sets the pace of evictions.
				"node.kubernetes.io/exclude-disruption": "true",
			},
			Annotations: map[string]string{
				hold.OverrideAnnotation:                                string(override),
				"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
				"karpenter.sh/do-not-disrupt":                          "true",
			},
		},
		Spec: corev1.NodeSpec{
			Unschedulable: true,
			Taints:        []corev1.Taint{{Key: testNodeKey, Effect: corev1.TaintEffectNoSchedule}},
		},
		Status: corev1.NodeStatus{
			Capacity: resources, Allocatable: resources,
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: now, LastTransitionTime: now,
				Reason: "HoldfastDoctor", Message: "This is no machine. holdfast doctor has created it for a test, and deletes it afterwards.",
			}},
		},
	}
	if zone != "" {
		node.Labels[corev1.LabelTopologyZone] = zone
	}
	return node
}

// isTestNode does not trust the label alone, since such a Node gets deleted.
func isTestNode(node *corev1.Node) bool {
	return node.Labels[testNodeKey] != "" && strings.HasPrefix(node.Name, testNodePrefix) && node.Status.NodeInfo.KubeletVersion == ""
}

// deleteTestNodes goes on after Ctrl-C, and past a brief absence of the API server.
func deleteTestNodes(ctx context.Context, nodes corev1client.NodeInterface, names ...string) (errs error) {
	ctx = context.WithoutCancel(ctx)
	transient := func(err error) bool { return !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) }
	for _, name := range names {
		err := retry.OnError(wait.Backoff{Steps: 4, Duration: time.Second, Factor: 2}, transient, func() error {
			return nodes.Delete(ctx, name, metav1.DeleteOptions{})
		})
		if err != nil && !apierrors.IsNotFound(err) {
			errs = errors.Join(errs, fmt.Errorf("cannot delete the test Node %s: %w", name, err))
		}
	}
	return errs
}
