package realnodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		run  func(t *testing.T, r rig, node string)
	}{
		{"a failed probe is reported only after a hang", testProbe},
		{"a crashed container restarts during a cut, unless the kubelet has", testCrash},
		{"a node that reboots during a cut runs no pod", testReboot},
		{"a dead node is silent", testDeath},
	}
	r := startRig(t, kind, len(cases))
	for i, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			tc.run(t, r, r.nodes.Names()[i])
		})
	}
}

// startRig starts a cluster that marks no node, so that all that changes is a kubelet's work.
func startRig(t *testing.T, kind lab.NodeKind, count int) rig {
	opts := lab.ClusterOptions{ControllerManager: &lab.ControllerManagerOptions{Grace: time.Hour}, Scheduler: true}
	cluster, err := labtest.New(t).StartCluster(starting(t), "faults", opts)
	labtest.Must(t, err)
	nodes, err := kind(starting(t), cluster, lab.NodeOptions{Count: count, LeaseDurationSeconds: int32(4 * renewal / time.Second)})
	labtest.Must(t, err)
	return newRig(t, cluster, nodes)
}

func testProbe(t *testing.T, r rig, node string) {
	pod := r.pod(t, node)
	labtest.Must(t, r.nodes.Hang(node))
	labtest.Must(t, r.nodes.FailReadiness(t.Context(), pod, true))
	labtest.Throughout(t, aWhile, "no report", r.reported(node, true, 0))
	labtest.Must(t, r.renewing(node, false)(t.Context()))

	labtest.Must(t, r.nodes.Heal(node))
	labtest.Eventually(t, "the report", all(r.reported(node, false, 0), r.renewing(node, true), r.dials(podAddr(pod), answered)))
	labtest.Must(t, r.nodes.FailReadiness(t.Context(), pod, false))
	labtest.Eventually(t, "the pod to be Ready", r.reported(node, true, 0))
}

func testCrash(t *testing.T, r rig, node string) {
	pod := r.pod(t, node)
	labtest.Must(t, r.nodes.Cut(node))
	labtest.Must(t, r.nodes.CrashContainer(t.Context(), pod))
	labtest.Eventually(t, "a restart", r.dials(podAddr(pod), answered))

	labtest.Must(t, r.nodes.RestartKubelet(node))
	labtest.Must(t, r.dials(podAddr(pod), answered)(t.Context()))
	labtest.Eventually(t, "the new kubelet", r.dials(r.kubeletAddr(t, node), answered))
	labtest.Must(t, r.nodes.CrashContainer(t.Context(), pod))
	labtest.Throughout(t, aWhile, "no restart, and no report", all(r.dials(podAddr(pod), refused), r.reported(node, true, 0)))

	labtest.Must(t, r.nodes.Heal(node))
	labtest.Eventually(t, "a restart", all(r.dials(podAddr(pod), answered), r.reported(node, true, 2)))
}

func testReboot(t *testing.T, r rig, node string) {
	old, kubelet := r.pod(t, node), r.kubeletAddr(t, node)
	labtest.Must(t, r.nodes.Cut(node))
	labtest.Must(t, r.nodes.Reboot(node))
	labtest.Eventually(t, "the new kubelet", r.dials(kubelet, answered))
	labtest.Throughout(t, aWhile, "no pod, and no report", all(r.dials(podAddr(old), silent), r.reported(node, true, 0)))

	labtest.Must(t, r.nodes.Heal(node))
	labtest.Eventually(t, "the pod to run again", r.reported(node, true, 1))
	pod := r.pod(t, node)
	if labtest.Must(t, r.dials(podAddr(pod), answered)(t.Context())); podAddr(pod) == podAddr(old) {
		t.Errorf("the pod has its old address, %s", podAddr(pod))
	}
}

func testDeath(t *testing.T, r rig, node string) {
	pod, kubelet := r.pod(t, node), r.kubeletAddr(t, node)
	labtest.Must(t, r.dials(net.JoinHostPort(pod.Status.PodIP, "81"), refused)(t.Context()))
	conn, err := r.nodes.DialContext(t.Context(), "tcp", podAddr(pod))
	labtest.Must(t, err)
	defer conn.Close()

	labtest.Must(t, r.nodes.Kill(node))
	labtest.Throughout(t, aWhile, "silence", all(r.dials(podAddr(pod), silent), r.dials(kubelet, silent), r.reported(node, true, 0)))
	labtest.Must(t, conn.SetReadDeadline(time.Now().Add(silence)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a connection from before the death: %v, want silence", err)
	}

	labtest.Must(t, r.nodes.Reboot(node))
	labtest.Eventually(t, "the node to return", all(r.renewing(node, true), r.reported(node, true, 1)))
}

func (r rig) dials(addr, want string) check { return dials(r.nodes.DialContext, addr, want) }

func (r rig) kubeletAddr(t *testing.T, name string) string {
	node, err := r.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	labtest.Must(t, err)
	return net.JoinHostPort(node.Status.Addresses[0].Address, strconv.Itoa(int(node.Status.DaemonEndpoints.KubeletEndpoint.Port)))
}

func (r rig) renewing(node string, want bool) check {
	return func(ctx context.Context) error {
		lease, err := r.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if age := time.Since(lease.Spec.RenewTime.Time); (age < 2*renewal) != want {
			return fmt.Errorf("the lease of %s was renewed %v ago", node, age)
		}
		return nil
	}
}
