package lab

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Nodes are the workers of one cluster, simulated or real, and the faults that both
// kinds have. The methods may be called concurrently. Those that take names fail,
// and change nothing, if one is unknown.
type Nodes interface {
	// Names returns the nodes, dead ones included, in the order in which they joined.
	Names() []string
	// InZone returns those of Names that are in one of the zones.
	InZone(zones ...string) []string
	// CutOff returns those of Names whose kubelet is cut off, hung or isolated.
	CutOff() []string
	// DialContext connects to a pod's address or a node's, and fits [net/http.Transport].
	DialContext(ctx context.Context, network, address string) (net.Conn, error)

	// Cut has the kubelets' connections to the API server reset and refused.
	Cut(names ...string) error
	// Hang is like Cut, but the kubelets' requests get no answer.
	Hang(names ...string) error
	// Isolate is a Cut in both directions: the control plane gets no answer from the
	// nodes or their pods either. The pods still serve their other clients.
	Isolate(names ...string) error
	// Heal ends every network fault of the nodes. It powers none on.
	Heal(names ...string) error

	// Kill powers the nodes off: they drop all packets. Their Node objects and leases stay.
	Kill(names ...string) error
	// Reboot powers the nodes off, unless they are, and on. A kubelet then answers on
	// its port, but runs no pod until it has reached the API server.
	Reboot(names ...string) error
	// RestartKubelet leaves the pods running. Until the new kubelet has reached the
	// API server, it restarts no container.
	RestartKubelet(names ...string) error

	// CrashContainer kills the pod's first container once, as SIGKILL does.
	CrashContainer(ctx context.Context, pod *corev1.Pod) error
	// FailReadiness makes the pod's readiness probe fail, or pass again. The pod goes on
	// answering. On real nodes it must be one of package web's.
	FailReadiness(ctx context.Context, pod *corev1.Pod, fail bool) error
	// RefuseConnections makes the pod close its listeners, or open them again, as a restart
	// of its container also does. Its readiness probe, if it has one, fails meanwhile. On
	// real nodes it must be one of package web's.
	RefuseConnections(ctx context.Context, pod *corev1.Pod, refuse bool) error
}

// NodeOptions describe nodes of either kind.
type NodeOptions struct {
	// Count is their number. They are named node-0 and up.
	Count int
	// Zones are given to the nodes in turn. Empty means no zone label.
	Zones []string
	// LeaseDurationSeconds is four times the renewal interval. Zero means 40.
	LeaseDurationSeconds int32
	// Renewal, unless zero, is the true interval, whatever the Leases say. Only simulated nodes heed it.
	Renewal time.Duration
}

// Zone returns that of node i.
func (o NodeOptions) Zone(i int) string {
	if len(o.Zones) == 0 {
		return ""
	}
	return o.Zones[i%len(o.Zones)]
}

// A NodeKind adds nodes to a cluster that has a controller manager and a scheduler. It is
// fleet.Simulated or realnodes.Real.
type NodeKind func(context.Context, *Cluster, NodeOptions) (Nodes, error)

// AwaitSchedulable returns when none of the nodes has the taint that each begins with.
// Until then a Deployment's pods would crowd on the first.
func (c *Cluster) AwaitSchedulable(ctx context.Context, names ...string) error {
	return Await(ctx, "the nodes to be schedulable", func(ctx context.Context) error {
		nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		waiting := sets.New(names...)
		for _, node := range nodes.Items {
			if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady }) {
				waiting.Delete(node.Name)
			}
		}
		if waiting.Len() > 0 {
			return fmt.Errorf("%s has not joined, or is not Ready", sets.List(waiting)[0])
		}
		return nil
	})
}

// Cordon makes nodes unschedulable, or schedulable again.
func (c *Cluster) Cordon(ctx context.Context, on bool, names ...string) error {
	patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, on)
	for _, name := range names {
		if _, err := c.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// PodReady reports whether a pod is Ready, and is not being deleted.
func PodReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// ReadyNodes returns the names of the nodes that the API server has as Ready, and
// of the others, each sorted.
func (c *Cluster) ReadyNodes(ctx context.Context) (ready, notReady []string, err error) {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, err
	}
	isReady := func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}
	for _, node := range nodes.Items {
		if slices.ContainsFunc(node.Status.Conditions, isReady) {
			ready = append(ready, node.Name)
		} else {
			notReady = append(notReady, node.Name)
		}
	}
	return ready, notReady, nil
}
