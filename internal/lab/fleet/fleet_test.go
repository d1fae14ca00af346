package fleet_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

// A starter is fleet.Start, or fleet.StartOutside.
type starter func(context.Context, *lab.Cluster, fleet.Options) (*fleet.Fleet, error)

// The fleets run side by side, as they would in a lab with tenants.
func TestFleet(t *testing.T) {
	cluster, err := labtest.New(t).StartCluster(t.Context(), "test", lab.ClusterOptions{})
	labtest.Must(t, err)
	labtest.Must(t, cluster.EnsureNamespace(t.Context(), metav1.NamespaceDefault))

	// They mostly wait, so they need not queue for a core as with t.Parallel.
	var wg sync.WaitGroup
	defer wg.Wait()
	for prefix, tc := range map[string]struct {
		start starter
		test  func(*testing.T, rig)
	}{
		"register":          {fleet.Start, testRegister},
		"cut":               {fleet.Start, func(t *testing.T, r rig) { testOutage(t, r, r.Cut) }},
		"hang":              {fleet.Start, func(t *testing.T, r rig) { testOutage(t, r, r.Hang) }},
		"roll":              {fleet.Start, testRoll},
		"condition":         {fleet.Start, testCondition},
		"kill":              {fleet.Start, testKill},
		"kill-outside":      {fleet.StartOutside, testKill},
		"isolate":           {fleet.Start, testIsolate},
		"isolate-outside":   {fleet.StartOutside, testIsolate},
		"dial":              {fleet.Start, testPodsDial},
		"dial-outside":      {fleet.StartOutside, testPodsDial},
		"dial-server":       {fleet.Start, testPodsDialAPIServer},
		"reboot":            {fleet.Start, testReboot},
		"reboot-outside":    {fleet.StartOutside, testReboot},
		"no-server":         {fleet.Start, testRebootWithoutAPIServer},
		"rejoin":            {fleet.Start, testRejoin},
		"after-refusal":     {fleet.Start, testStatusAfterRefusal},
		"after-blackhole":   {fleet.Start, testStatusAfterBlackhole},
		"addresses":         {fleet.Start, testAddressesInside},
		"addresses-outside": {fleet.StartOutside, testAddressesOutside},
	} {
		wg.Go(func() {
			t.Run(prefix, func(t *testing.T) {
				f, err := tc.start(t.Context(), cluster, fleet.Options{
					Count: 2, Prefix: prefix, Zones: []string{"a", "b"}, LeaseDurationSeconds: 4, Padded: true,
					Skew: func(i int) time.Duration { return time.Duration(i) * time.Hour },
				})
				labtest.Must(t, err)
				tc.test(t, rig{f, cluster})
			})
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
	ctx, name := t.Context(), r.Names()[0]
	pods := r.cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
	marked, doomed := r.runPod(t, name), r.runPod(t, name)

	labtest.Must(t, fault(name))
	r.outlastRenewal(t) // By then a request that was under way has arrived.
	last := r.lease(t, name)

	r.markNode(t, name)
	r.markPod(t, marked)
	labtest.Must(t, pods.Delete(ctx, doomed.Name, metav1.DeleteOptions{}))
	bound := r.createPod(t, name)

	r.outlastRenewal(t)
	if r.lease(t, name).ResourceVersion != last.ResourceVersion || r.checkNodeReady(ctx, name) == nil || r.checkPodReady(ctx, marked) == nil {
		t.Error("the kubelet wrote while it was cut off")
	}
	if err := r.get(ctx, doomed); err != nil {
		t.Errorf("the kubelet learnt of a deletion while it was cut off: %v", err)
	}
	if r.checkPodReady(ctx, bound) == nil || bound.Status.Phase != corev1.PodPending {
		t.Errorf("a pod that was bound during the cut is %s", bound.Status.Phase)
	}
	if err := r.checkPodReady(ctx, doomed); apierrors.IsNotFound(err) {
		t.Error("a pod that was deleted during the cut is gone")
	}

	labtest.Must(t, r.Heal(name))
	r.awaitRenewal(t, name)
	labtest.Eventually(t, "the kubelet to catch up", func(ctx context.Context) error {
		if _, err := pods.Get(ctx, doomed.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.New("the deleted pod is still there")
		}
		return errors.Join(r.checkNodeReady(ctx, name), r.checkPodReady(ctx, marked), r.checkPodReady(ctx, bound))
	})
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
