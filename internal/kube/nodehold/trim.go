package nodehold

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// TrimNode returns what a Hold reads of a Node, for a caller whose informers serve nothing else.
func TrimNode(node *corev1.Node) *corev1.Node {
	kept := &corev1.Node{ObjectMeta: trimMeta(node.ObjectMeta, hold.OverrideAnnotation), Spec: node.Spec}
	kept.Labels = node.Labels
	kept.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, Addresses: node.Status.Addresses, DaemonEndpoints: node.Status.DaemonEndpoints}
	return kept
}

// TrimPod is TrimNode for a Pod.
func TrimPod(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: trimMeta(pod.ObjectMeta, corev1.MirrorPodAnnotationKey),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, Tolerations: pod.Spec.Tolerations},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs, Conditions: pod.Status.Conditions},
	}
}

// TrimSlice is TrimNode for an EndpointSlice.
func TrimSlice(slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	kept := &discoveryv1.EndpointSlice{ObjectMeta: trimMeta(slice.ObjectMeta, ""), Ports: slice.Ports}
	kept.Labels = slice.Labels
	for _, endpoint := range slice.Endpoints {
		kept.Endpoints = append(kept.Endpoints, discoveryv1.Endpoint{Addresses: endpoint.Addresses, TargetRef: endpoint.TargetRef})
	}
	return kept
}

func trimMeta(m metav1.ObjectMeta, annotation string) metav1.ObjectMeta {
	kept := metav1.ObjectMeta{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion,
		CreationTimestamp: m.CreationTimestamp, DeletionTimestamp: m.DeletionTimestamp, OwnerReferences: m.OwnerReferences,
	}
	if value, set := m.Annotations[annotation]; set {
		kept.Annotations = map[string]string{annotation: value}
	}
	return kept
}
