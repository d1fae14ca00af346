package realnodes

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

const (
	renewal = 2 * time.Second
	// aWhile is longer than a connected kubelet needs to report anything.
	aWhile = 3 * renewal
)

// These two run the same steps, which is what keeps the simulation honest.

func TestRealFaults(t *testing.T) {
	labtest.NeedNamespace(t)
	testFaults(t, realnodes.Real)
}

func TestSimulatedFaults(t *testing.T) { testFaults(t, fleet.Simulated) }

func testFaults(t *testing.T, kind lab.NodeKind) {
	t.Parallel()
	cases := []struct {
		name string
		run  func(r fixture, node string)
	}{
		{"a failed probe is reported only after a hang", testProbe},
		{"a crashed container restarts during a cut, unless the kubelet has", testCrash},
		{"a node that reboots during a cut runs no pod", testReboot},
		{"a dead node is silent", testDeath},
		{"a pod refuses during a cut, and its kubelet repairs what others wrote", testRefusal},
	}
	r := startFixture(t, kind, len(cases))
	for i, tc := range cases {
		r.run(tc.name, func(r fixture) { tc.run(r, r.Nodes.Names()[i]) })
	}
}

// startFixture starts a cluster that marks no node, so that all that changes is a kubelet's work.
func startFixture(t *testing.T, kind lab.NodeKind, count int) fixture {
	return startFixtureWithGrace(t, kind, count, time.Hour)
}

func startFixtureWithGrace(t *testing.T, kind lab.NodeKind, count int, grace time.Duration) fixture {
	opts := lab.ClusterOptions{ControllerManager: &lab.ControllerManagerOptions{Grace: grace}, Scheduler: true}
	cluster, err := labtest.New(t).StartCluster(starting(t), "faults", opts)
	labtest.Must(t, err)
	nodes, err := kind(starting(t), cluster, lab.NodeOptions{Count: count, LeaseDurationSeconds: int32(4 * renewal / time.Second)})
	labtest.Must(t, err)
	return newFixture(t, cluster, nodes)
}

func testProbe(r fixture, node string) {
	pod := r.pod(node)
	r.Must(r.Nodes.Hang(node))
	r.Must(r.Nodes.FailReadiness(r.Context(), pod, true))
	r.Throughout(aWhile, "no report", r.reported(node, true, 0))
	r.Now(r.renewing(node, false))

	r.Must(r.Nodes.Heal(node))
	r.Eventually("the report", r.reported(node, false, 0), r.renewing(node, true), r.dials(podAddr(pod), answered))
	r.Must(r.Nodes.FailReadiness(r.Context(), pod, false))
	r.Eventually("the pod to be Ready", r.reported(node, true, 0))
}

func testCrash(r fixture, node string) {
	pod := r.pod(node)
	r.Must(r.Nodes.Cut(node))
	r.Must(r.Nodes.CrashContainer(r.Context(), pod))
	r.Eventually("a restart", r.dials(podAddr(pod), answered))

	r.Must(r.Nodes.RestartKubelet(node))
	r.Now(r.dials(podAddr(pod), answered))
	r.Eventually("the new kubelet", r.dials(r.kubeletAddr(node), answered))
	r.Must(r.Nodes.CrashContainer(r.Context(), pod))
	r.Throughout(aWhile, "no restart, and no report", r.dials(podAddr(pod), refused), r.reported(node, true, 0))

	r.Must(r.Nodes.Heal(node))
	r.Eventually("a restart", r.dials(podAddr(pod), answered), r.reported(node, true, 2))
	if exit := r.pod(node).Status.ContainerStatuses[0].LastTerminationState.Terminated; exit == nil || exit.ExitCode != 137 {
		r.Errorf("the container's last end was %v, want the exit code 137", exit)
	}
}

func testReboot(r fixture, node string) {
	old, kubelet := r.pod(node), r.kubeletAddr(node)
	r.Must(r.Nodes.Cut(node))
	r.Must(r.Nodes.Reboot(node))
	r.Eventually("the new kubelet", r.dials(kubelet, answered))
	r.Throughout(aWhile, "no pod, and no report", r.dials(podAddr(old), silent), r.reported(node, true, 0))

	r.Must(r.Nodes.Heal(node))
	r.Eventually("the pod to run again", r.reported(node, true, 1))
	pod := r.pod(node)
	if r.Must(r.dials(podAddr(pod), answered)(r.Context())); podAddr(pod) == podAddr(old) {
		r.Errorf("the pod has its old address, %s", podAddr(pod))
	}
}

func testDeath(r fixture, node string) {
	pod, kubelet := r.pod(node), r.kubeletAddr(node)
	r.Now(r.dials(net.JoinHostPort(pod.Status.PodIP, "81"), refused))
	conn, err := r.Nodes.DialContext(r.Context(), "tcp", podAddr(pod))
	r.Must(err)
	defer conn.Close()

	r.Must(r.Nodes.Kill(node))
	r.Throughout(aWhile, "silence", r.dials(podAddr(pod), silent), r.dials(kubelet, silent), r.reported(node, true, 0))
	r.Must(conn.SetReadDeadline(time.Now().Add(silence)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		r.Errorf("a connection from before the death: %v, want silence", err)
	}

	r.Must(r.Nodes.Reboot(node))
	r.Eventually("the node to return", r.renewing(node, true), r.reported(node, true, 1))
}

func testRefusal(r fixture, node string) {
	ctx, pod := r.Context(), r.pod(node)
	r.Must(r.Nodes.Hang(node))
	r.Must(r.Nodes.RefuseConnections(ctx, pod, true))
	r.Now(r.dials(podAddr(pod), refused), r.shakesHands(r.kubeletAddr(node)))
	r.Must(r.Nodes.RefuseConnections(ctx, pod, false))
	r.Now(r.dials(podAddr(pod), answered))
	r.Must(r.Nodes.RefuseConnections(ctx, pod, true))
	r.Must(r.Nodes.Heal(node))
	r.Eventually("the report", r.reported(node, false, 0))

	// Only the reason differs from what the kubelet has.
	core := r.Cluster.Client.CoreV1()
	_, err := core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType,
		[]byte(`{"status":{"conditions":[{"type":"Ready","status":"False","reason":"Other"}]}}`), metav1.PatchOptions{}, "status")
	r.Must(err)
	_, err = core.Nodes().PatchStatus(ctx, node, []byte(`{"status":{"conditions":[{"type":"Ready","status":"Unknown"},{"type":"Other","status":"True"}]}}`))
	r.Must(err)
	r.Eventually("the repairs", r.nodeCondition(node, corev1.NodeReady), func(context.Context) error {
		conditions := r.pod(node).Status.Conditions
		return labtest.Expect(nil, slices.ContainsFunc(conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Reason == "ContainersNotReady"
		}), "the pod has the conditions %v", conditions)
	})
	r.Now(r.nodeCondition(node, "Other"))

	r.Must(r.Nodes.CrashContainer(ctx, pod))
	r.Eventually("a restart to end the refusal", r.dials(podAddr(pod), answered), r.reported(node, true, 1))
}

func (r fixture) nodeCondition(name string, kind corev1.NodeConditionType) labtest.Check {
	return func(ctx context.Context) error {
		node, err := r.Cluster.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		return labtest.Expect(err, slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == kind && c.Status == corev1.ConditionTrue
		}), "%s is not true of %s", kind, name)
	}
}

// shakesHands connects to a kubelet as the controller manager does.
func (r fixture) shakesHands(addr string) labtest.Check {
	return func(ctx context.Context) error {
		conn, err := r.Nodes.DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
		defer client.Close()
		return client.HandshakeContext(ctx)
	}
}

func (r fixture) dials(addr, want string) labtest.Check {
	return labtest.Dials(r.Nodes.DialContext, addr, want)
}

func (r fixture) kubeletAddr(name string) string {
	node, err := r.Cluster.Client.CoreV1().Nodes().Get(r.Context(), name, metav1.GetOptions{})
	r.Must(err)
	return net.JoinHostPort(node.Status.Addresses[0].Address, strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)))
}

func (r fixture) renewing(node string, want bool) labtest.Check {
	return func(ctx context.Context) error {
		lease, err := r.Cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		age := time.Since(lease.Spec.RenewTime.Time)
		return labtest.Expect(nil, (age < 2*renewal) == want, "the lease of %s was renewed %v ago", node, age)
	}
}
