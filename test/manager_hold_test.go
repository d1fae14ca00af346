package e2e

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestManagerHoldsWhenAllAreCutOff(t *testing.T) {
	r := newClusterRig(t, "", 50)
	m := r.startManager()
	service := r.serve()

	r.cutAll()
	r.await("a hold", r.untouched(service), r.holdIs("holding"), m.reports("holdfast_hold_active 1"),
		r.leaseEvent("HoldStarted", "of 50 counted nodes are late"), logged(m.Process, `reason="HoldStarted"`))
	signed := r.requestCertificate()
	r.keep(3*grace, "nothing to be marked", r.untouched(service))
	r.await("a certificate during the hold", signed, m.reports(`holdfast_hold_nodes{kind="held"} 50`))

	r.healAll()
	r.await("the hold to end", r.holdIs(""), m.reports("holdfast_hold_active 0"),
		r.leaseEvent("HoldEnded", "0 of 50"), logged(m.Process, `reason="HoldEnded"`), r.untouched(service))

	r.must(r.nodes.Kill(r.nodes.Names()[:2]...))
	r.await("two dead nodes to be marked", r.notReady(2), r.tainted(2), r.podsNotReady(2), endpoints(service, 48), r.holdIs(""))
}

func TestManagerHoldsWhenMostAreCutOff(t *testing.T) {
	r := newClusterRig(t, "", 50)
	// The nodes answer the witness, which alone must keep them held past this.
	r.startManager("--hold-partial-timeout", grace.String())
	service := r.serve()

	r.must(r.nodes.Cut(r.nodes.Names()[:35]...))
	r.await("a hold", r.leaseEvent("HoldStarted", ""))
	signed := r.requestCertificate()
	r.keep(3*grace, "nothing to be marked", r.untouched(service))
	r.await("a certificate during the hold", signed, r.holdIs("gave_way"), r.leaseEvent("HoldGaveWay", "35 answer"))

	r.must(r.nodes.SetCondition(corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady"}, r.nodes.Names()[49]))
	r.await("a kubelet's own NotReady to be acted on", r.notReady(1), r.tainted(1))

	r.must(r.tenant.EnsureNamespace(t.Context(), "other"))
	deployment := host.Deployment("scaled")
	deployment.Spec.Replicas = new(int32(3))
	_, err := r.tenant.Client.AppsV1().Deployments("other").Create(t.Context(), deployment, metav1.CreateOptions{})
	r.must(err)
	r.await("a Deployment to get its pods", func(ctx context.Context) error {
		pods, err := r.tenant.Client.CoreV1().Pods("other").List(ctx, metav1.ListOptions{})
		if err == nil && len(pods.Items) != 3 {
			return fmt.Errorf("it has %d", len(pods.Items))
		}
		return err
	})
}

// The control for the two tests above, and the two ways to get the same.
func TestManagerWithoutTheHoldMeltsDown(t *testing.T) {
	for name, tc := range map[string]struct {
		args       []string
		nodes, cut int
	}{
		"stock":        {nil, 50, 35},
		"off":          {[]string{"--hold=false"}, 5, 5},
		"observe-only": {[]string{"--hold-observe-only"}, 5, 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newClusterRig(t, "", tc.nodes)
			if tc.args == nil {
				r.startManagerBinary("")
			} else {
				r.startManager(tc.args...)
			}
			service := r.serve()
			r.must(r.nodes.Cut(r.nodes.Names()[:tc.cut]...))
			r.await("a meltdown", r.notReady(tc.cut), r.podsNotReady(tc.cut), endpoints(service, tc.nodes-tc.cut))
			r.must(r.holdIs("")(t.Context()))
			if name == "observe-only" {
				r.await("a report", r.leaseEvent("ObservedHoldStarted", "observing only"))
			}
		})
	}
}

func TestManagerMarksNodesThatReallyDied(t *testing.T) {
	r := newClusterRig(t, "", 50)
	r.startManager()
	service := r.serve()

	r.must(r.nodes.Kill(r.nodes.Names()[:35]...))
	labtest.Within(t, 2*grace, "the dead nodes to be marked", r.notReady(35))
	r.await("their endpoints to go, and the hold to end", endpoints(service, 15), r.leaseEvent("HoldLetGo", "do not answer"), r.holdIs(""))
	r.keep(renewal, "traffic to flow", service.Get)
}

func TestManagerTakesNoControlPlaneNodeForAWitness(t *testing.T) {
	r := newClusterRig(t, "", 4)
	workers := r.nodes.Names()
	for i := range 3 {
		r.must(r.nodes.Join(t.Context(), fleet.Node{Name: fmt.Sprint("control-", i), Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}))
	}
	r.startManager("--hold-partial-timeout=1s")
	service := r.serve()

	r.must(r.nodes.Isolate(workers...))
	r.keep(3*grace, "nothing to be marked", r.untouched(service))
	r.await("a total hold", r.holdIs("holding"))
}

// Upstream evicts nothing once all nodes are down. Nor may the hold, from the nodes
// that were marked before it began.
func TestManagerEvictsNothingDuringATotalHold(t *testing.T) {
	r := newClusterRig(t, "", 5)
	r.startManager("--controllers=-cloud-node-lifecycle")
	first := r.nodes.Names()[0]
	pods := r.tenant.Client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "early"}, Spec: corev1.PodSpec{
		NodeName: first, Containers: []corev1.Container{{Name: "main", Image: "web"}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(grace.Seconds()))}},
	}}, metav1.CreateOptions{})
	r.must(err)
	evicted := func(want bool) check {
		return func(ctx context.Context) error {
			pod, err := pods.Get(ctx, "early", metav1.GetOptions{})
			if err == nil && (pod.DeletionTimestamp != nil) != want {
				return fmt.Errorf("its deletion time is %v", pod.DeletionTimestamp)
			}
			return err
		}
	}
	r.await("the pod to run", r.podsNotReady(0))

	r.must(r.nodes.Cut(first))
	r.await("the first node to be marked", r.notReady(1), r.tainted(1))
	r.cutAll()
	r.keep(grace+4*renewal, "its pod to stay", evicted(false))
	r.must(r.nodes.Heal(r.nodes.Names()[1:]...))
	r.await("its pod to go, once there is somewhere to", evicted(true))
}

func TestManagerTakeoverAndRelease(t *testing.T) {
	r := newClusterRig(t, "", 6)
	first := r.startManager()
	service := r.serve()
	second := r.startManager()

	r.cutAll()
	r.await("a hold", r.holdIs("holding"))
	first.Kill()
	r.await("the second to take over", r.leaseEvent("HoldResumed", ""), second.reports("holdfast_hold_active 1"))
	r.keep(grace+2*renewal, "nothing to be marked", r.untouched(service))

	r.release()
	r.await("the release", r.holdIs("released"), r.leaseEvent("HoldReleased", "operator"))
	r.await("the nodes to be marked", r.notReady(6), r.holdIs(""))

	r.healAll()
	r.await("recovery", r.untouched(service))
	r.cutAll()
	r.keep(grace+2*renewal, "the next outage to be held", r.untouched(service))
}

// Also without a witness, without leader election, and with a grace that would
// end before the meltdown shows.
func TestManagerPartialHoldGivesWay(t *testing.T) {
	r := newClusterRig(t, "", 10)
	m := r.startManager("--hold-witness=false", "--hold-partial-timeout", grace.String(), "--hold-failure-fraction=0.4",
		"--node-monitor-grace-period", renewal.String(), "--leader-elect=false")
	service := r.serve()
	r.await("the grace to be raised", logged(m.Process, "Raising --node-monitor-grace-period"))

	r.must(r.nodes.Cut(r.nodes.Names()[:4]...))
	r.keep(grace, "nothing to be marked", r.untouched(service))
	r.await("the hold to give way", r.notReady(4), endpoints(service, 6), r.leaseEvent("HoldGaveWay", "0 answer"), r.holdIs(""))
}

func TestManagerOnAnOlderCluster(t *testing.T) {
	r := newClusterRig(t, labtest.Program(t, "kube-apiserver"), 6)
	m := r.startManager()
	r.await("emulation", logged(m.Process, `emulatedVersion="1.34"`))
	service := r.serve()

	r.cutAll()
	r.keep(grace+2*renewal, "nothing to be marked", r.untouched(service))
	r.healAll()
	r.await("the hold to end", r.leaseEvent("HoldEnded", ""), r.holdIs(""))
	r.must(r.nodes.Kill(r.nodes.Names()[0]))
	r.await("a dead node to be marked", r.notReady(1), r.tainted(1), endpoints(service, 5))
}
