package weeder

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	crashLoopBackOff = "CrashLoopBackOff"
	// backOffReset is how long a container must run for the kubelet to forget its
	// earlier exits, and restart it at once.
	backOffReset = 10 * time.Minute
)

// pod is what the cache keeps of a Pod.
type pod struct {
	metav1.ObjectMeta
	// crashing names a container that is backing off. It is empty if there is
	// none, or if the pod is not to be deleted.
	crashing string
}

func newPod(p *corev1.Pod) *pod {
	kept := &pod{ObjectMeta: identity(&p.ObjectMeta)}
	ended := p.DeletionTimestamp != nil || p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
	if ended || !replaceable(p) {
		return kept
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if backingOff(&p.Spec, status) {
			kept.crashing = status.Name
			break
		}
	}
	return kept
}

// replaceable reports whether deleting the pod gets it a new one. Deleting a mirror
// pod restarts nothing. A pod that runs to completion counts as failed when it is
// deleted, which can fail its Job for good.
func replaceable(p *corev1.Pod) bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return metav1.GetControllerOfNoCopy(p) != nil && !mirror && p.Spec.RestartPolicy == corev1.RestartPolicyAlways
}

// backingOff reports whether the kubelet delays a container's next start.
//
// The kubelet writes the status before it decides to back off, and says
// CrashLoopBackOff only at its next sync. Until then, for up to 90 s, the container
// is just terminated, and the decision has to be inferred.
func backingOff(spec *corev1.PodSpec, status corev1.ContainerStatus) bool {
	exit := status.State.Terminated
	if exit == nil {
		return status.State.Waiting != nil && status.State.Waiting.Reason == crashLoopBackOff
	}
	// The runtime gives no start time, or the epoch, for one that could not start.
	ranLong := exit.StartedAt.Unix() > 0 && exit.FinishedAt.Sub(exit.StartedAt.Time) > backOffReset
	// The first restart is not delayed.
	return status.RestartCount > 0 && !ranLong && restarts(spec, status.Name, exit.ExitCode)
}

// restarts reports whether a container is started again after an exit, in a pod
// whose restart policy is Always.
func restarts(spec *corev1.PodSpec, name string, exitCode int32) bool {
	named := func(c corev1.Container) bool { return c.Name == name }
	var container *corev1.Container
	if i := slices.IndexFunc(spec.Containers, named); i >= 0 {
		container = &spec.Containers[i]
	} else if i := slices.IndexFunc(spec.InitContainers, named); i >= 0 {
		container = &spec.InitContainers[i]
		if sidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways; !sidecar && exitCode == 0 {
			return false
		}
	} else {
		return false
	}

	byRule := slices.ContainsFunc(container.RestartPolicyRules, func(rule corev1.ContainerRestartRule) bool {
		codes := rule.ExitCodes
		return codes != nil && slices.Contains(codes.Values, exitCode) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
	})
	policy := ptr.Deref(container.RestartPolicy, corev1.ContainerRestartPolicyAlways)
	return byRule || policy == corev1.ContainerRestartPolicyAlways || policy == corev1.ContainerRestartPolicyOnFailure && exitCode != 0
}

// identity is the metadata that names one version of one object.
func identity(m *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}
