package nodehold

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// nodeCondition points into node. It returns nil if there is no such condition.
func nodeCondition(node *corev1.Node, kind corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}

// readyCondition points into pod. It returns nil if there is none.
func readyCondition(pod *corev1.Pod) *corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); i >= 0 {
		return &pod.Status.Conditions[i]
	}
	return nil
}

// PodReady reports whether a pod's Ready condition is True.
func PodReady(pod *corev1.Pod) bool {
	c := readyCondition(pod)
	return c != nil && c.Status == corev1.ConditionTrue
}

// removedByHold is all the record that there is of a removed endpoint. Whatever else
// writes the condition replaces the reason, as the kubelet does when it is back.
func removedByHold(pod *corev1.Pod) bool {
	c := readyCondition(pod)
	return c != nil && c.Status == corev1.ConditionFalse && (c.Reason == hold.NotAnsweringReason || c.Reason == hold.NodeSilentReason)
}

func marked(node *corev1.Node) bool { return hold.ReadNode(node).Marked() }

func isHeldTaint(taint corev1.Taint) bool { return taint.Key == hold.HeldTaint }

func tainted(node *corev1.Node) bool { return slices.ContainsFunc(node.Spec.Taints, isHeldTaint) }

func bearsHold(node *corev1.Node) bool {
	return tainted(node) || nodeCondition(node, hold.HeldCondition) != nil
}
