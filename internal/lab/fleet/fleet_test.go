package fleet_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// A rig is a fleet in a cluster without controllers: only the kubelets and the
// test write to it.
type rig struct {
	*fleet.Fleet
	cluster *lab.Cluster
}

func TestFleet(t *testing.T) {
	cluster, err := labtest.New(t).StartCluster(t.Context(), "test", lab.ClusterOptions{})
	labtest.Must(t, err)
	labtest.Must(t, cluster.EnsureNamespace(t.Context(), metav1.NamespaceDefault))

	for prefix, test := range map[string]func(*testing.T, rig){
		"register":  testRegister,
		"cut":       func(t *testing.T, r rig) { testOutage(t, r, r.Cut) },
		"hang":      func(t *testing.T, r rig) { testOutage(t, r, r.Hang) },
		"kill":      testKill,
		"roll":      testRoll,
		"condition": testCondition,
	} {
		t.Run(prefix, func(t *testing.T) {
			f, err := fleet.Start(t.Context(), cluster, fleet.Options{
				Count: 2, Prefix: prefix, Zones: []string{"a", "b"}, LeaseDurationSeconds: 4, Padded: true,
				Skew: func(i int) time.Duration { return time.Duration(i) * time.Hour },
			})
			labtest.Must(t, err)
			test(t, rig{f, cluster})
		})
	}
}

func testRegister(t *testing.T, r rig) {
	if got := r.InZone("b"); !slices.Equal(got, []string{"register-1"}) {
		t.Fatalf("zone b has %v", got)
	}
	r.awaitRenewal(t, "register-1")
	node, lease := r.node(t, "register-1"), r.lease(t, "register-1")
	if zone := node.Labels[corev1.LabelTopologyZone]; zone != "b" {
		t.Errorf("zone label = %q, want b", zone)
	}
	if size := node.Size(); size < 4500 || size > 6000 {
		t.Errorf("a padded node has %d bytes, want about 5 KB", size)
	}
	if owners := lease.OwnerReferences; len(owners) != 1 || owners[0].UID != node.UID {
		t.Errorf("the lease's owners are %v, want its node", owners)
	}
	entry := lease.ManagedFields[0]
	if skew := lease.Spec.RenewTime.Sub(entry.Time.Time).Round(10 * time.Minute); skew != time.Hour || entry.Manager != "kubelet" {
		t.Errorf("renewed by %q with a skew of %s, want kubelet and 1h", entry.Manager, skew)
	}
	if err := r.Cut("register-0", "nobody"); err == nil || len(r.CutOff()) > 0 {
		t.Errorf("Cut with an unknown name: %v, and %v are cut off", err, r.CutOff())
	}
}

func testOutage(t *testing.T, r rig, fault func(...string) error) {
	ctx, name, witness := t.Context(), r.Names()[0], r.Names()[1]
	pods := r.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	marked, doomed := r.runPod(t, name), r.runPod(t, name)

	labtest.Must(t, fault(name))
	r.awaitRenewal(t, witness) // By then a request that was under way has arrived.
	r.awaitRenewal(t, witness)
	last := r.lease(t, name)

	// What a controller manager does to a silent node.
	node := r.node(t, name)
	for i := range node.Status.Conditions {
		node.Status.Conditions[i].Status = corev1.ConditionUnknown
	}
	_, err := r.cluster.Client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
	labtest.Must(t, err)
	for i := range marked.Status.Conditions {
		marked.Status.Conditions[i].Status = corev1.ConditionFalse
	}
	_, err = pods.UpdateStatus(ctx, marked, metav1.UpdateOptions{})
	labtest.Must(t, err)
	labtest.Must(t, pods.Delete(ctx, doomed.Name, metav1.DeleteOptions{}))

	r.awaitRenewal(t, witness)
	r.awaitRenewal(t, witness)
	if r.lease(t, name).ResourceVersion != last.ResourceVersion || r.checkNodeReady(ctx, name) == nil || r.checkPodReady(ctx, marked) == nil {
		t.Error("the kubelet wrote while it was cut off")
	}
	if err := r.dial(ctx, doomed); err != nil {
		t.Errorf("the kubelet learnt of a deletion while it was cut off: %v", err)
	}

	labtest.Must(t, r.Heal(name))
	r.awaitRenewal(t, name)
	labtest.Eventually(t, "the kubelet to catch up", func(ctx context.Context) error {
		if _, err := pods.Get(ctx, doomed.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.New("the deleted pod is still there")
		}
		return errors.Join(r.checkNodeReady(ctx, name), r.checkPodReady(ctx, marked))
	})
}

func testKill(t *testing.T, r rig) {
	pod := r.runPod(t, "kill-0")
	labtest.Must(t, r.dial(t.Context(), pod))
	labtest.Must(t, r.Kill("kill-0"))
	if err := r.dial(t.Context(), pod); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial a pod on a dead node: %v, want a refusal", err)
	}
	r.awaitRenewal(t, "kill-1")
	r.awaitRenewal(t, "kill-1")
	last := r.lease(t, "kill-0")
	r.awaitRenewal(t, "kill-1")
	r.awaitRenewal(t, "kill-1")
	if r.lease(t, "kill-0").ResourceVersion != last.ResourceVersion {
		t.Error("a dead node renewed its lease")
	}
	labtest.Must(t, r.checkPodReady(t.Context(), pod)) // Nobody is left to report its end.
}

func testRoll(t *testing.T, r rig) {
	ctx := t.Context()
	added, err := r.Add(ctx, 1)
	labtest.Must(t, err)
	labtest.Must(t, r.Remove(ctx, "roll-0"))
	r.awaitRenewal(t, added[0])
	if got := r.Names(); !slices.Equal(got, []string{"roll-1", "roll-2"}) {
		t.Errorf("the fleet has %v", got)
	}
	_, nodeErr := r.cluster.Client.CoreV1().Nodes().Get(ctx, "roll-0", metav1.GetOptions{})
	_, leaseErr := r.cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, "roll-0", metav1.GetOptions{})
	if !apierrors.IsNotFound(nodeErr) || !apierrors.IsNotFound(leaseErr) {
		t.Errorf("get the removed node: %v, and its lease: %v, want NotFound", nodeErr, leaseErr)
	}
}

func testCondition(t *testing.T, r rig) {
	labtest.Must(t, r.SetCondition(corev1.NodeCondition{Type: "KernelDeadlock", Status: corev1.ConditionTrue}, "condition-0"))
	labtest.Eventually(t, "the condition", func(ctx context.Context) error {
		for _, c := range r.node(t, "condition-0").Status.Conditions {
			if c.Type == "KernelDeadlock" && c.Status == corev1.ConditionTrue {
				return r.checkNodeReady(ctx, "condition-0")
			}
		}
		return errors.New("it is not reported")
	})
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
	pod, err := r.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: node + "-"},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{
			{Name: "web", Image: "web", Ports: []corev1.ContainerPort{{ContainerPort: 80}}},
		}},
	}, metav1.CreateOptions{})
	labtest.Must(t, err)
	labtest.Eventually(t, "a pod to run", func(ctx context.Context) error { return r.checkPodReady(ctx, pod) })
	return pod
}

// checkPodReady also brings pod up to date.
func (r rig) checkPodReady(ctx context.Context, pod *corev1.Pod) error {
	current, err := r.cluster.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	*pod = *current
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("pod %s is not Ready", pod.Name)
}

func (r rig) checkNodeReady(ctx context.Context, name string) error {
	ready, _, err := r.cluster.ReadyNodes(ctx)
	if err == nil && !slices.Contains(ready, name) {
		return fmt.Errorf("node %s is not Ready", name)
	}
	return err
}

func (r rig) dial(ctx context.Context, pod *corev1.Pod) error {
	conn, err := r.DialContext(ctx, "tcp", pod.Status.PodIP+":80")
	if err != nil {
		return err
	}
	return conn.Close()
}
