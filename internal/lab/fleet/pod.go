package fleet

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// syncPods makes the sandboxes match the pods, and the pods' status the sandboxes.
func (k *kubelet) syncPods(ctx context.Context) {
	pods := k.fleet.view.podsOn(k.node.Name)
	for uid, s := range k.sandboxes {
		if pods[uid] == nil {
			s.kill()
			delete(k.sandboxes, uid)
		}
	}
	for _, pod := range pods {
		// A conflict or a missing pod means that the view is behind, and catching
		// up will wake the kubelet.
		if err := k.syncPod(ctx, pod); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "Could not sync a pod", "pod", klog.KObj(pod))
		}
	}
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) error {
	client := k.fleet.uplink.client.CoreV1().Pods(pod.Namespace)
	s := k.sandboxes[pod.UID]
	switch deleting := pod.DeletionTimestamp != nil; {
	case deleting && (s == nil || s.exited.Load()):
		return client.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      &metav1.Preconditions{UID: &pod.UID},
		})
	case deleting:
		s.terminate(time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		return nil
	case s == nil:
		s = k.startSandbox(ctx, pod)
		k.sandboxes[pod.UID] = s
	}

	updated := pod.DeepCopy()
	s.describe(updated, metav1.NewTime(k.clock.Now()))
	k.describeOOMKills(updated)
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err := client.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

// describe writes the sandbox's state into the pod's status.
func (s *sandbox) describe(pod *corev1.Pod, now metav1.Time) {
	// The API server keeps whole seconds. More would always look like a change.
	started := metav1.NewTime(s.startedAt).Rfc3339Copy()
	ready := s.ready.Load()

	status := &pod.Status
	status.Phase = corev1.PodRunning
	status.StartTime = &started
	status.HostIP, status.HostIPs = nodeIP, []corev1.HostIP{{IP: nodeIP}}
	status.PodIP, status.PodIPs = s.ip.String(), []corev1.PodIP{{IP: s.ip.String()}}
	setPodCondition(status, corev1.PodInitialized, true, now)
	setPodCondition(status, corev1.ContainersReady, ready, now)
	setPodCondition(status, corev1.PodReady, ready, now)
	running := func(c corev1.Container) corev1.ContainerStatus {
		return corev1.ContainerStatus{
			Name:         c.Name,
			Image:        c.Image,
			Ready:        ready,
			Started:      new(true),
			RestartCount: s.restarts.Load(),
			State:        corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}},
		}
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		described := running(c)
		if sidecar := ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways; !sidecar {
			done := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: started, FinishedAt: started}
			described = corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, Started: new(false), State: corev1.ContainerState{Terminated: done}}
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, described)
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, running(c))
	}
}

func setPodCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now metav1.Time) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if holds {
		want.Status = corev1.ConditionTrue
	}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, want)
	case status.Conditions[i].Status != want.Status:
		status.Conditions[i] = want
	}
}
