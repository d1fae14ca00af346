package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// silence is how long a test waits for what must not come. On loopback an answer or
// a refusal is there when connect returns.
const silence = 300 * time.Millisecond

// A rig is a fleet in a cluster without controllers: only the kubelets and the
// test write to it.
type rig struct {
	*fleet.Fleet
	cluster *lab.Cluster
}

func (r rig) node(t *testing.T, name string) *corev1.Node {
	t.Helper()
	node, err := r.cluster.Client.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
	labtest.Must(t, err)
	return node
}

func (r rig) lease(t *testing.T, name string) *coordinationv1.Lease {
	t.Helper()
	lease, err := r.cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), name, metav1.GetOptions{})
	labtest.Must(t, err)
	return lease
}

func (r rig) awaitRenewal(t *testing.T, name string) {
	t.Helper()
	last := r.lease(t, name)
	labtest.Eventually(t, name+" to renew", func(context.Context) error {
		if r.lease(t, name).Spec.RenewTime.Equal(last.Spec.RenewTime) {
			return errors.New("its lease is unchanged")
		}
		return nil
	})
}

func (r rig) runPod(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	pod := r.createPod(t, node)
	r.awaitRestarts(t, pod, 0)
	return pod
}

func (r rig) createPod(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	pod, err := r.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: node + "-"},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{
			{Name: "web", Image: "web", Ports: []corev1.ContainerPort{{ContainerPort: 80}}},
		}},
	}, metav1.CreateOptions{})
	labtest.Must(t, err)
	return pod
}

// checkPodReady also brings pod up to date.
func (r rig) checkPodReady(ctx context.Context, pod *corev1.Pod) error {
	current, err := r.cluster.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	*pod = *current
	return labtest.Expect(nil, lab.PodReady(pod), "pod %s is not Ready", pod.Name)
}

func (r rig) checkNodeReady(ctx context.Context, name string) error {
	ready, _, err := r.cluster.ReadyNodes(ctx)
	return labtest.Expect(err, slices.Contains(ready, name), "node %s is not Ready", name)
}

// outlastRenewal returns when a whole renewal interval has passed on the second node.
func (r rig) outlastRenewal(t *testing.T) {
	t.Helper()
	r.awaitRenewal(t, r.Names()[1])
	r.awaitRenewal(t, r.Names()[1])
}

// markNode and markPod do what a controller manager does to a silent node.
func (r rig) markNode(t *testing.T, name string) {
	t.Helper()
	_, err := r.cluster.Client.CoreV1().Nodes().PatchStatus(t.Context(), name, notReady(corev1.ConditionUnknown))
	labtest.Must(t, err)
}

func (r rig) markPod(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	_, err := r.cluster.Client.CoreV1().Pods(pod.Namespace).
		Patch(t.Context(), pod.Name, types.StrategicMergePatchType, notReady(corev1.ConditionFalse), metav1.PatchOptions{}, "status")
	labtest.Must(t, err)
}

func notReady(status corev1.ConditionStatus) []byte {
	return fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":%q}]}}`, status)
}

// awaitRestarts waits for the pod to be Ready with this restart count.
func (r rig) awaitRestarts(t *testing.T, pod *corev1.Pod, want int32) {
	t.Helper()
	labtest.Eventually(t, "the pod to run", func(ctx context.Context) error {
		if err := r.checkPodReady(ctx, pod); err != nil {
			return err
		}
		got := pod.Status.ContainerStatuses[0].RestartCount
		return labtest.Expect(nil, got == want, "its restart count is %d, want %d", got, want)
	})
}

// get checks that a client gets the pod's own answer.
func (r rig) get(ctx context.Context, pod *corev1.Pod) error {
	client := &http.Client{Transport: &http.Transport{DialContext: r.DialContext, DisableKeepAlives: true}}
	body, err := lab.Send(ctx, client, http.MethodGet, "http://"+podAddr(pod).String())
	return labtest.Expect(err, body == pod.Name+"\n", "pod %s answered %q", pod.Name, body)
}

func podAddr(pod *corev1.Pod) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr(pod.Status.PodIP), 80)
}

func (r rig) kubeletAddr(t *testing.T, name string) netip.AddrPort {
	t.Helper()
	status := r.node(t, name).Status
	return netip.AddrPortFrom(netip.MustParseAddr(status.Addresses[0].Address), uint16(status.DaemonEndpoints.KubeletEndpoint.Port))
}

const answered, refused, silent = labtest.Answered, labtest.Refused, labtest.Silent

// expect checks what a client in the cluster finds at the addresses, and what the
// control plane does, which has only the kernel's sockets. Outside a namespace that
// has no way to pods.
func (r rig) expect(t *testing.T, client, controlPlane string, addrs ...netip.AddrPort) {
	t.Helper()
	labtest.NeedNamespace(t)
	for _, addr := range addrs {
		labtest.Must(t, labtest.Dials(r.DialContext, addr.String(), client)(t.Context()))
		if !addr.Addr().IsMulticast() {
			labtest.Must(t, labtest.Dials(new(net.Dialer).DialContext, addr.String(), controlPlane)(t.Context()))
		}
	}
}
