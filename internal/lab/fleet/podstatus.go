package fleet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// describe writes a state of the sandbox into the pod's status.
func (s *sandbox) describe(pod *corev1.Pod, state podState) {
	now, started := inSeconds(s.machine.clock.Now()), inSeconds(state.sandboxStart)
	nodeIP := s.machine.addr.Addr().String()
	probeFails := state.probeFails || state.refusing && pod.Spec.Containers[0].ReadinessProbe != nil
	ready := state.ready && !probeFails

	status := &pod.Status
	status.Phase = corev1.PodRunning
	status.StartTime = new(inSeconds(state.podStart))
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
			RestartCount: state.reboots,
			Resources:    inForce(c),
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

	// The program stands for the first container.
	first := &status.ContainerStatuses[0]
	first.RestartCount += state.crashes
	if state.running {
		first.State.Running.StartedAt = inSeconds(state.programStart)
		first.LastTerminationState.Terminated = state.lastExit
	} else {
		first.State, first.Started = corev1.ContainerState{Terminated: state.lastExit}, new(false)
	}
}

// setPodCondition also replaces a reason or a message of someone else's, as a real kubelet does.
func setPodCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now metav1.Time) {
	want := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now}
	if !holds {
		want.Status, want.Reason = corev1.ConditionFalse, "ContainersNotReady"
	}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, want)
	case status.Conditions[i].Status == want.Status:
		want.LastTransitionTime = status.Conditions[i].LastTransitionTime
		fallthrough
	default:
		status.Conditions[i] = want
	}
}

// inSeconds rounds as the API server does. More would always look like a change.
func inSeconds(t time.Time) metav1.Time { return metav1.NewTime(t).Rfc3339Copy() }

// inForce returns the resources that a container has. A resize always fits, and takes no time.
func inForce(c corev1.Container) *corev1.ResourceRequirements {
	if len(c.Resources.Requests)+len(c.Resources.Limits) == 0 {
		return nil
	}
	return c.Resources.DeepCopy()
}

// resizing reports whether a pod asks for other resources than its status has.
func resizing(pod *corev1.Pod) bool {
	return !slices.EqualFunc(pod.Spec.Containers, pod.Status.ContainerStatuses, func(c corev1.Container, s corev1.ContainerStatus) bool {
		return equality.Semantic.DeepEqual(inForce(c), s.Resources)
	}) && len(pod.Status.ContainerStatuses) > 0
}
