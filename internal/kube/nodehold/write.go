package nodehold

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	writeTimeout = 10 * time.Second
	// retryInterval is the least time between a failed write and its next attempt.
	retryInterval = 5 * time.Second
)

// The kinds of write, which are the values of a metric's label.
const (
	actionMark      = "mark"
	actionRemove    = "remove_endpoint"
	actionRestore   = "restore_endpoint"
	actionTaint     = "taint"
	actionUntaint   = "untaint"
	actionEvict     = "evict"
	actionCondition = "condition"
)

var actions = []string{actionMark, actionRemove, actionRestore, actionTaint, actionUntaint, actionEvict, actionCondition}

// write is one request. It fails with a conflict if the cached object that it rests
// on is out of date, so it never overwrites what a returning kubelet has reported.
type write struct {
	action string
	send   func(context.Context, corev1client.CoreV1Interface) error
}

func patchNode(action string, node *corev1.Node, change func(*corev1.Node), subresources ...string) write {
	return write{action, func(ctx context.Context, core corev1client.CoreV1Interface) error {
		patch, err := conditionalPatch(node, change)
		if err == nil {
			_, err = core.Nodes().Patch(ctx, node.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresources...)
		}
		return err
	}}
}

func patchReady(action string, pod *corev1.Pod, want corev1.PodCondition, now time.Time) write {
	return write{action, func(ctx context.Context, core corev1client.CoreV1Interface) error {
		_, err := patchPodStatus(ctx, core, pod, func(pod *corev1.Pod) {
			c := readyCondition(pod)
			c.Status, c.Reason, c.Message, c.LastTransitionTime = want.Status, want.Reason, want.Message, metav1.NewTime(now)
		})
		return err
	}}
}

func patchPodStatus(ctx context.Context, core corev1client.CoreV1Interface, pod *corev1.Pod, change func(*corev1.Pod)) (*corev1.Pod, error) {
	patch, err := conditionalPatch(pod, change)
	if err != nil {
		return nil, err
	}
	return core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
}

// conditionalPatch returns what change does to a copy of cached, and its resourceVersion.
func conditionalPatch[T interface {
	DeepCopy() T
	SetResourceVersion(string)
}](cached T, change func(T)) ([]byte, error) {
	before, after := cached.DeepCopy(), cached.DeepCopy()
	before.SetResourceVersion("")
	change(after)
	original, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	modified, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(original, modified, cached)
}

// FailOver removes the endpoints of a pod that a [hold.Failover] has named. It fails with a
// conflict if the pod has changed since it was cached.
func FailOver(ctx context.Context, core corev1client.CoreV1Interface, pod *corev1.Pod) error {
	if !PodReady(pod) {
		return nil
	}
	silent := corev1.PodCondition{Status: corev1.ConditionFalse, Reason: hold.NodeSilentReason, Message: "Its node does not answer the other nodes."}
	return patchReady(actionRemove, pod, silent, time.Now()).send(ctx, core)
}
