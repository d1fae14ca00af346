package fleet_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func testKill(t *testing.T, r rig) {
	ctx, name := t.Context(), r.Names()[0]
	pod, kubelet := r.runPod(t, name), r.kubeletAddr(t, name)
	r.expect(t, answered, answered, podAddr(pod), kubelet)
	r.expect(t, refused, refused, netip.AddrPortFrom(podAddr(pod).Addr(), 81))

	conn, err := r.DialContext(ctx, "tcp", podAddr(pod).String())
	labtest.Must(t, err)
	defer conn.Close()
	request := func() error {
		if _, err := io.WriteString(conn, "HEAD / HTTP/1.1\r\nHost: pod\r\n\r\n"); err != nil {
			return err
		}
		resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
	labtest.Must(t, request())

	labtest.Must(t, r.Kill(name))
	labtest.Must(t, r.Heal(name))
	r.expect(t, silent, silent, podAddr(pod), kubelet)
	labtest.Must(t, conn.SetReadDeadline(time.Now().Add(silence)))
	if err := request(); !os.IsTimeout(err) {
		t.Errorf("a request on a connection from before the death: %v, want no answer", err)
	}
	if r.RestartKubelet(name) == nil || r.CrashContainer(ctx, pod) == nil || r.FailReadiness(ctx, pod, true) == nil {
		t.Error("a dead node took another fault")
	}

	r.outlastRenewal(t)
	last := r.lease(t, name)
	r.outlastRenewal(t)
	if r.lease(t, name).ResourceVersion != last.ResourceVersion {
		t.Error("a dead node renewed its lease")
	}
	labtest.Must(t, r.checkPodReady(ctx, pod)) // Nobody is left to report its end.

	labtest.Must(t, r.Reboot(name))
	labtest.Must(t, conn.SetReadDeadline(time.Now().Add(labtest.Patience)))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the old connection after the reboot: %v, want a reset", err)
	}
	r.awaitRenewal(t, name)
	r.awaitRestarts(t, pod, 1)
}

func testIsolate(t *testing.T, r rig) {
	name := r.Names()[0]
	pod, kubelet := r.runPod(t, name), r.kubeletAddr(t, name)

	labtest.Must(t, r.Cut(name))
	r.expect(t, answered, answered, podAddr(pod), kubelet)
	labtest.Must(t, r.Isolate(name))
	r.expect(t, answered, silent, podAddr(pod), kubelet)
	labtest.Must(t, r.get(t.Context(), pod))
	r.expect(t, answered, answered, r.kubeletAddr(t, r.Names()[1]))

	// A refusal would tell the control plane that the machine is alive.
	labtest.Must(t, r.RestartKubelet(name))
	labtest.Must(t, r.CrashContainer(t.Context(), pod))
	r.expect(t, refused, silent, podAddr(pod))

	labtest.Must(t, r.Heal(name))
	r.awaitRestarts(t, pod, 1)
	r.expect(t, answered, answered, podAddr(pod), kubelet)
}

func testReboot(t *testing.T, r rig) {
	name := r.Names()[0]
	pod, kubelet := r.runPod(t, name), r.kubeletAddr(t, name)
	before := pod.DeepCopy()

	labtest.Must(t, r.Cut(name))
	labtest.Must(t, r.Reboot(name))
	r.outlastRenewal(t)
	r.expect(t, answered, answered, kubelet)
	r.expect(t, silent, silent, podAddr(pod))
	if err := r.checkPodReady(t.Context(), pod); err != nil || pod.ResourceVersion != before.ResourceVersion {
		t.Errorf("the reboot was reported during the cut: %v", err)
	}

	labtest.Must(t, r.Heal(name))
	r.awaitRestarts(t, pod, 1)
	if podAddr(pod) == podAddr(before) || !pod.Status.StartTime.Equal(before.Status.StartTime) {
		t.Errorf("the pod has the status %v, want a new address and the old start time", &pod.Status)
	}
	labtest.Must(t, r.get(t.Context(), pod))
	r.expect(t, silent, silent, podAddr(before))
}

// No fault of the fleet's says that the API server is away, and its cache has the pod.
func testRebootWithoutAPIServer(t *testing.T, r rig) {
	balancer, err := r.cluster.Lab().Relay(r.cluster.Addr())
	labtest.Must(t, err)
	var starts atomic.Int32
	nodes, err := fleet.Start(t.Context(), r.cluster, fleet.Options{
		Count: 1, Prefix: "balanced", LeaseDurationSeconds: 4, Via: balancer.Addr(),
		Programs: map[string]fleet.Program{"web": func(ctx context.Context, c fleet.Container) error {
			starts.Add(1)
			c.Ready()
			<-ctx.Done()
			return nil
		}},
	})
	labtest.Must(t, err)
	pod := r.runPod(t, "balanced-0")

	balancer.Cut()
	labtest.Must(t, nodes.Reboot("balanced-0"))
	r.outlastRenewal(t)
	if starts.Load() != 1 {
		t.Error("the pod was started again without the API server")
	}
	labtest.Must(t, balancer.Heal())
	r.awaitRestarts(t, pod, 1)
}

func testRejoin(t *testing.T, r rig) {
	name := r.Names()[0]
	labtest.Must(t, r.Kill(name))
	labtest.Must(t, r.cluster.Client.CoreV1().Nodes().Delete(t.Context(), name, metav1.DeleteOptions{}))
	labtest.Must(t, r.Reboot(name))
	labtest.Eventually(t, "the node to register again", func(ctx context.Context) error {
		if err := r.checkNodeReady(ctx, name); err != nil {
			return err
		}
		return labtest.Expect(nil, r.lease(t, name).OwnerReferences[0].UID == r.node(t, name).UID, "its lease belongs to the old Node")
	})
}
