package cluster

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/annotations"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Pod is a pod, trimmed to what sizing needs. It must not be changed.
type Pod struct {
	metav1.ObjectMeta
	// Finished says that the pod has succeeded or failed.
	Finished bool
	// Containers include sidecars, but no other init containers.
	Containers []Container

	// Restarts says that a resize restarts one of its containers.
	Restarts bool
	// Boosted says that its CPU requests are raised for its start.
	Boosted bool

	controller Ref
	level      *podLevel
}

// A Container is one container of a Pod.
type Container struct {
	Name string
	// Request and Limit are zero for a resource that has none.
	Request, Limit sizing.Resources
	// Sidecar says that it is an init container, to which the updater applies nothing.
	Sidecar bool
	// Kill is the last one that the pod's status shows, or nil.
	Kill *Kill
}

// A Kill is an OOM kill of a container, or an eviction for its use of memory.
type Kill struct {
	At time.Time
	// Request, Limit and Used are in bytes. Zero means that there is no such figure.
	Request, Limit, Used int64
}

// ContainersOf returns the containers of a pod, each with its last kill.
func ContainersOf(pod *corev1.Pod) []Container { return trimPod(pod).Containers }

func trimPod(full *corev1.Pod) *Pod {
	pod := &Pod{ObjectMeta: minimalMeta(full), controller: controllerOf(full)}
	pod.Labels = full.Labels
	pod.Finished = full.Status.Phase == corev1.PodSucceeded || full.Status.Phase == corev1.PodFailed
	pod.level = podLevelOf(&full.Spec)
	for key := range full.Annotations {
		pod.Boosted = pod.Boosted || strings.HasPrefix(key, annotations.StartupCPUBoostAnnotationPrefix)
	}
	add := func(c *corev1.Container, statuses []corev1.ContainerStatus) {
		pod.Containers = append(pod.Containers, Container{
			Name: c.Name, Request: advice.Resources(c.Resources.Requests), Limit: advice.Resources(c.Resources.Limits), Kill: lastKill(full, c, statuses),
		})
	}
	for i, c := range full.Spec.Containers {
		add(&full.Spec.Containers[i], full.Status.ContainerStatuses)
		pod.Restarts = pod.Restarts || slices.ContainsFunc(c.ResizePolicy, func(p corev1.ContainerResizePolicy) bool { return p.RestartPolicy == corev1.RestartContainer })
	}
	for i, c := range full.Spec.InitContainers {
		if c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			add(&full.Spec.InitContainers[i], full.Status.InitContainerStatuses)
			pod.Containers[len(pod.Containers)-1].Sidecar = true
		}
	}
	return pod
}

func lastKill(pod *corev1.Pod, container *corev1.Container, statuses []corev1.ContainerStatus) *Kill {
	if kill := eviction(pod, container.Name); kill != nil {
		return kill
	}
	i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name })
	if i < 0 {
		return nil
	}
	status, resources := &statuses[i], &container.Resources
	// While a pod is resized in place, its spec is ahead of what it really has.
	if status.Resources != nil {
		resources = status.Resources
	}
	limit := resources.Limits.Memory()
	if limit.IsZero() && pod.Spec.Resources != nil {
		limit = pod.Spec.Resources.Limits.Memory()
	}
	for _, end := range []*corev1.ContainerStateTerminated{status.State.Terminated, status.LastTerminationState.Terminated} {
		if end != nil && end.Reason == "OOMKilled" {
			return &Kill{At: end.FinishedAt.Time, Request: bytesOf(*resources.Requests.Memory()), Limit: bytesOf(*limit)}
		}
	}
	return nil
}

// evictionMessage is what a kubelet that is short of memory says of each container that
// used more than it requested. Its Event has the same, but watching Events costs far more.
var evictionMessage = regexp.MustCompile(`Container (\S+) was using (\d{1,18}[KMGT]?i?), request is \S+, has larger consumption of memory\.`)

func eviction(pod *corev1.Pod, container string) *Kill {
	if pod.Status.Reason != "Evicted" {
		return nil
	}
	disrupted := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	for _, match := range evictionMessage.FindAllStringSubmatch(pod.Status.Message, -1) {
		if used, err := resource.ParseQuantity(match[2]); err == nil && match[1] == container && disrupted >= 0 {
			return &Kill{At: pod.Status.Conditions[disrupted].LastTransitionTime.Time, Used: bytesOf(used)}
		}
	}
	return nil
}

func bytesOf(q resource.Quantity) int64 { return advice.Amount(corev1.ResourceMemory, q) }

// killedSince reports whether p shows a kill that old, which may be nil, did not.
func (p *Pod) killedSince(old *Pod) bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool {
		same := func(o Container) bool { return o.Name == c.Name && o.Kill != nil && o.Kill.At.Equal(c.Kill.At) }
		return c.Kill != nil && (old == nil || !slices.ContainsFunc(old.Containers, same))
	})
}
