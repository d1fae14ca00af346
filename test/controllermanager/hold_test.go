package controllermanager

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestManagerHoldsWhenAllAreCutOff(t *testing.T) {
	r := newRig(t, "", 50)
	m := r.startManager()
	service := r.Serve()
	if out := labtest.Run(t, "", labtest.Holdfast(t), "doctor", "--kubeconfig", r.Tenant.KubeconfigPath()); !strings.Contains(out, "holds nodes that are cut off") {
		t.Errorf("doctor says %s", out)
	}

	r.CutAll()
	r.Eventually("a hold", r.untouched(service), r.holdIs("holding"), m.Reports("holdfast_hold_active 1"),
		r.leaseEvent("HoldStarted", "of 50 counted nodes are late"), labtest.Logged(m.Process, `reason="HoldStarted"`))
	signed := r.requestCertificate()
	r.Throughout(3*labtest.Grace, "nothing to become NotReady", r.untouched(service))
	r.Eventually("a certificate during the hold", signed, m.Reports(`holdfast_hold_nodes{kind="held"} 50`), r.showsHold(0, 50))

	r.HealAll()
	r.Eventually("the hold to end", r.holdIs(""), m.Reports("holdfast_hold_active 0"),
		r.leaseEvent("HoldEnded", "0 of 50"), labtest.Logged(m.Process, `reason="HoldEnded"`), r.untouched(service), r.showsHold(0, 0))

	r.Must(r.Nodes.Kill(r.Nodes.Names()[:2]...))
	r.Eventually("two dead nodes to become NotReady", r.NotReady(2), r.tainted(2), r.podsNotReady(2), labtest.Endpoints(service, 48), r.holdIs(""))
}

func TestManagerHoldsWhenMostAreCutOff(t *testing.T) {
	r := newRig(t, "", 50)
	// The nodes answer the witness, which alone must keep them held past this.
	r.startManager("--hold-partial-timeout", labtest.Grace.String())
	service := r.Serve()

	r.Must(r.Nodes.Cut(r.Nodes.Names()[:35]...))
	r.Eventually("a hold", r.leaseEvent("HoldStarted", ""))
	signed := r.requestCertificate()
	r.Throughout(3*labtest.Grace, "nothing to become NotReady", r.untouched(service))
	r.Eventually("a certificate during the hold", signed, r.holdIs("partial"), r.showsHold(35, 35),
		r.HasEvent(metav1.NamespaceDefault, "involvedObject.kind=Node,reason=NodeCutOff", "its kubelet answers"))

	r.Must(r.Fleet.SetCondition(corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady"}, r.Nodes.Names()[49]))
	r.Eventually("a kubelet's own NotReady to be acted on", r.NotReady(1), r.tainted(1))

	r.patchNode(r.Nodes.Names()[0], `{"metadata":{"annotations":{"holdfast.dev/override":"release"}}}`)
	r.Eventually("a released node to become NotReady", r.NotReady(2), r.tainted(2), r.showsHold(34, 35))

	r.Must(r.Tenant.EnsureNamespace(t.Context(), "other"))
	deployment := host.Deployment("scaled")
	deployment.Spec.Replicas = new(int32(3))
	_, err := r.Tenant.Client.AppsV1().Deployments("other").Create(t.Context(), deployment, metav1.CreateOptions{})
	r.Must(err)
	r.Eventually("a Deployment to get its pods", func(ctx context.Context) error {
		pods, err := r.Tenant.Client.CoreV1().Pods("other").List(ctx, metav1.ListOptions{})
		return labtest.Expect(err, len(pods.Items) == 3, "it has %d", len(pods.Items))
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
			r := newRig(t, "", tc.nodes)
			if tc.args == nil {
				r.startManagerBinary("")
			} else {
				r.startManager(tc.args...)
			}
			service := r.Serve()
			r.Must(r.Nodes.Cut(r.Nodes.Names()[:tc.cut]...))
			r.Eventually("a meltdown", r.NotReady(tc.cut), r.podsNotReady(tc.cut), labtest.Endpoints(service, tc.nodes-tc.cut))
			r.Now(r.holdIs(""))
			if name == "observe-only" {
				r.Eventually("a report", r.leaseEvent("ObservedHoldStarted", "observing only"))
			}
		})
	}
}

func TestManagerMarksNodesThatReallyDied(t *testing.T) {
	r := newRig(t, "", 50)
	r.startManager()
	service := r.Serve()

	r.Must(r.Nodes.Kill(r.Nodes.Names()[:35]...))
	labtest.Within(t, 2*labtest.Grace, "the dead nodes to become NotReady", r.NotReady(35))
	r.Eventually("their endpoints to go, and the hold to end", labtest.Endpoints(service, 15), r.HasEvent(metav1.NamespaceDefault, "involvedObject.kind=Node,reason=NodeDead", "silent"), r.holdIs(""))
	r.Throughout(labtest.Renewal, "traffic to flow", service.Get)
}

func TestManagerTakesNoControlPlaneNodeForAWitness(t *testing.T) {
	r := newRig(t, "", 4)
	workers := r.Nodes.Names()
	for i := range 3 {
		r.Must(r.Fleet.Join(t.Context(), fleet.Node{Name: fmt.Sprint("control-", i), Labels: map[string]string{"node-role.kubernetes.io/control-plane": ""}}))
	}
	r.startManager("--hold-partial-timeout=1s")
	service := r.Serve()
	for _, name := range r.Nodes.Names()[len(workers):] {
		r.patchNode(name, `{"spec":{"taints":[{"key":"node-role.kubernetes.io/control-plane","effect":"NoSchedule"}]}}`)
	}

	r.Must(r.Nodes.Isolate(workers...))
	r.Throughout(3*labtest.Grace, "nothing to become NotReady", r.NotReady(0), labtest.Endpoints(service, 7))
	r.Eventually("a total hold", r.holdIs("holding"))
}

// Upstream evicts nothing once all nodes are down. Nor may the hold, from the nodes
// that were NotReady before it began.
func TestManagerEvictsNothingDuringATotalHold(t *testing.T) {
	r := newRig(t, "", 5)
	r.startManager("--controllers=-cloud-node-lifecycle")
	first := r.Nodes.Names()[0]
	pods := r.Tenant.Client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "early"}, Spec: corev1.PodSpec{
		NodeName: first, Containers: []corev1.Container{{Name: "main", Image: "web"}},
		Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(labtest.Grace.Seconds()))}},
	}}, metav1.CreateOptions{})
	r.Must(err)
	evicted := func(want bool) labtest.Check {
		return func(ctx context.Context) error {
			pod, err := pods.Get(ctx, "early", metav1.GetOptions{})
			return labtest.Expect(err, (pod.DeletionTimestamp != nil) == want, "its deletion time is %v", pod.DeletionTimestamp)
		}
	}
	r.Eventually("the pod to run", r.podsNotReady(0))

	r.Must(r.Nodes.Kill(first))
	r.Eventually("the first node to become NotReady", r.NotReady(1), r.tainted(1))
	r.CutAll()
	r.Throughout(labtest.Grace+4*labtest.Renewal, "its pod to stay", evicted(false))
	r.Must(r.Nodes.Heal(r.Nodes.Names()[1:]...))
	r.Eventually("its pod to go, once there is somewhere to", evicted(true))
}

func TestManagerTakeoverAndRelease(t *testing.T) {
	r := newRig(t, "", 6)
	first := r.startManager()
	service := r.Serve()
	second := r.startManager()

	r.CutAll()
	r.Eventually("a hold", r.holdIs("holding"))
	first.Kill()
	r.Eventually("the second to take over", r.leaseEvent("HoldResumed", ""), second.Reports("holdfast_hold_active 1"))
	r.Throughout(labtest.Grace+2*labtest.Renewal, "nothing to become NotReady", r.untouched(service))

	cli := labtest.CLI{Test: r, Kubeconfig: r.Tenant.KubeconfigPath()}
	r.Eventually("the commands to show it",
		cli.Says("status", 0, `^- +cluster +holding .* 6/6 .*held nodes: 6`, "!prober"),
		cli.Says("explain node-0", 0, "^node/node-0: held", "Verdict: CutOff", "a new leader took over", "holdfast release --node node-0"))
	r.Now(cli.Says("release --all", 0, "6 are known to be alive", "^cluster released"))
	r.Eventually("the release", r.leaseEvent("HoldReleased", "operator"))
	r.Eventually("the nodes to become NotReady", r.NotReady(6), r.holdIs(""), cli.Says("incidents", 0, `cluster +controller manager .* 6/6 +6 +6 +0 +holding.*released`))

	r.HealAll()
	r.Eventually("recovery", r.untouched(service))
	r.CutAll()
	r.Throughout(labtest.Grace+2*labtest.Renewal, "the next outage to be held", r.untouched(service))
}

// Also without a witness, without leader election, and with a grace that would
// end before the meltdown shows.
func TestManagerPartialHoldGivesWay(t *testing.T) {
	r := newRig(t, "", 10)
	m := r.startManager("--hold-witness=false", "--hold-partial-timeout", labtest.Grace.String(), "--hold-failure-fraction=0.4",
		"--node-monitor-grace-period", labtest.Renewal.String(), "--leader-elect=false")
	service := r.Serve()
	r.Eventually("the grace to be raised", labtest.Logged(m.Process, "Raising --node-monitor-grace-period"))

	r.Must(r.Nodes.Cut(r.Nodes.Names()[:4]...))
	r.Throughout(labtest.Grace, "nothing to become NotReady", r.untouched(service))
	r.Eventually("the hold to give way", r.NotReady(4), labtest.Endpoints(service, 6), r.leaseEvent("HoldGaveWay", "0 answer"), r.holdIs(""))
}

func TestManagerOnAnOlderCluster(t *testing.T) {
	r := newRig(t, labtest.Program(t, "kube-apiserver"), 6)
	m := r.startManager()
	r.Eventually("emulation", labtest.Logged(m.Process, `emulatedVersion="1.34"`))
	service := r.Serve()

	r.CutAll()
	r.Throughout(labtest.Grace+2*labtest.Renewal, "nothing to become NotReady", r.untouched(service))
	r.HealAll()
	r.Eventually("the hold to end", r.leaseEvent("HoldEnded", ""), r.holdIs(""))
	r.Must(r.Nodes.Kill(r.Nodes.Names()[0]))
	r.Eventually("a dead node to become NotReady", r.NotReady(1), r.tainted(1), labtest.Endpoints(service, 5))
}
