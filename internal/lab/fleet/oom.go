package fleet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// oomKills are those of one container.
type oomKills struct {
	count int32
	last  time.Time
}

type containerID struct {
	pod  types.UID
	name string
}

// OOMKill has a pod's kubelet report that a container or sidecar was killed for want
// of memory, and has started again. The pod's Program does not notice.
func (f *Fleet) OOMKill(pod *corev1.Pod, container string) error {
	if !slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool { return c.Name == container }) {
		return fmt.Errorf("pod %s has no container %q", pod.Name, container)
	}
	machines, err := f.lookup(pod.Spec.NodeName)
	if err != nil {
		return err
	}
	m, id := machines[0], containerID{pod.UID, container}
	m.mu.Lock()
	defer m.mu.Unlock()
	// A status has whole seconds, and no real container is killed twice in one.
	at := m.clock.Now().Truncate(time.Second)
	if last := m.oomKills[id].last; !at.After(last) {
		at = last.Add(time.Second)
	}
	m.oomKills[id] = oomKills{count: m.oomKills[id].count + 1, last: at}
	if s := m.sandboxes[pod.UID]; s != nil {
		s.update(func(*podState) {})
	}
	return nil
}

// describeOOMKills adds to a status that the sandbox has just described.
func (m *machine) describeOOMKills(pod *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			status := &statuses[i]
			if kills, ok := m.oomKills[containerID{pod.UID, status.Name}]; ok && status.State.Running != nil {
				at := metav1.NewTime(kills.last)
				status.RestartCount += kills.count
				status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
					Reason: "OOMKilled", ExitCode: exitKilled, StartedAt: status.State.Running.StartedAt, FinishedAt: at,
				}
				status.State.Running.StartedAt = at
			}
		}
	}
}
