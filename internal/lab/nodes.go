package lab

import (
	"context"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
