package realnodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const kubeletStopTime = time.Minute

// Kill implements [lab.Nodes].
func (n *Nodes) Kill(names ...string) error { return n.each(names, (*node).PowerOff) }

// Reboot implements [lab.Nodes].
func (n *Nodes) Reboot(names ...string) error {
	if err := n.Kill(names...); err != nil {
		return err
	}
	return n.each(names, (*node).PowerOn)
}

// RestartKubelet implements [lab.Nodes].
func (n *Nodes) RestartKubelet(names ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), kubeletStopTime)
	defer cancel()
	return n.each(names, func(node *node) error { return node.Restart(ctx, "kubelet") })
}

// Freeze stops every process of the nodes until Thaw, as if they were too busy to run any.
// Their kernels still complete TCP handshakes.
func (n *Nodes) Freeze(names ...string) error { return n.each(names, (*node).Freeze) }

// Thaw undoes Freeze.
func (n *Nodes) Thaw(names ...string) error { return n.each(names, (*node).Thaw) }

// CrashContainer implements [lab.Nodes].
func (n *Nodes) CrashContainer(ctx context.Context, pod *corev1.Pod) error {
	return n.each([]string{pod.Spec.NodeName}, func(node *node) error {
		return killContainer(ctx, node.Machine, pod.Namespace, pod.Name, pod.Spec.Containers[0].Name)
	})
}

// FailReadiness implements [lab.Nodes].
func (n *Nodes) FailReadiness(ctx context.Context, pod *corev1.Pod, fail bool) error {
	if err := n.checkOn(pod.Spec.NodeName); err != nil {
		return err
	}
	return web.FailReadiness(ctx, n, pod, fail)
}

// RefuseConnections implements [lab.Nodes].
func (n *Nodes) RefuseConnections(ctx context.Context, pod *corev1.Pod, refuse bool) error {
	if err := n.checkOn(pod.Spec.NodeName); err != nil {
		return err
	}
	return web.RefuseConnections(ctx, n, pod, refuse)
}

// checkOn spares a request to a node that is off the wait for its timeout.
func (n *Nodes) checkOn(name string) error {
	return n.each([]string{name}, func(node *node) error {
		_, err := node.Init()
		return err
	})
}

// killContainer returns when it has ended. It asks containerd, since during a cut the pod's status may name an older container.
func killContainer(ctx context.Context, m *machine.Machine, namespace, pod, container string) error {
	ctr := func(args ...string) ([]string, error) {
		out, err := m.Run(ctx, nil, "ctr", append([]string{"--namespace=k8s.io"}, args...)...)
		return strings.Fields(out), err
	}
	ids, err := ctr("containers", "list", "--quiet", fmt.Sprintf(
		`labels."io.kubernetes.pod.namespace"==%q,labels."io.kubernetes.pod.name"==%q,labels."io.kubernetes.container.name"==%q`,
		namespace, pod, container))
	if err != nil {
		return err
	}
	running, err := ctr("tasks", "list", "--quiet")
	if err != nil {
		return err
	}
	i := slices.IndexFunc(ids, func(id string) bool { return slices.Contains(running, id) })
	if i < 0 {
		return fmt.Errorf("container %s of pod %s/%s is not running", container, namespace, pod)
	}
	if _, err = ctr("tasks", "kill", "--signal=SIGKILL", ids[i]); err != nil {
		return err
	}
	return lab.Await(ctx, "the container to end", func(context.Context) error {
		if running, err = ctr("tasks", "list", "--quiet"); slices.Contains(running, ids[i]) {
			return errors.New("it still runs")
		}
		return err
	})
}
