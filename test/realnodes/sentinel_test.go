package realnodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// freezeLength is twice what a failover takes, makes a lease late, and ends an election term.
const freezeLength = 10 * time.Second

// A sentinelFixture runs the stock controller manager and the chart's sentinel.
type sentinelFixture struct {
	fixture
	nodes    *realnodes.Nodes
	sentinel *realnodes.Sentinel
}

// TestRealSentinel takes one cluster through all its steps, since a start costs more than any of them.
func TestRealSentinel(t *testing.T) {
	labtest.NeedNamespace(t)
	l := labtest.New(t)
	_, err := realnodes.BuildRelease(t.Context(), l)
	labtest.Must(t, err)
	t.Parallel() // The build would starve the other tests.
	cluster, err := realnodes.StartKubeadm(starting(t), l, "sentinel", lab.ControllerManagerOptions{Grace: grace},
		lab.NodeOptions{Count: 4, LeaseDurationSeconds: leaseDurationSeconds})
	labtest.Must(t, err)
	r := sentinelFixture{nodes: cluster.Nodes}
	r.Rig = &labtest.Rig{T: t, Cluster: cluster.Cluster, Tenant: cluster.Cluster, Nodes: cluster.Nodes}
	r.service, err = web.DeployWithoutProbe(starting(t), r.Cluster, r.nodes, len(r.nodes.Names()))
	r.Must(err)
	// As on a managed cluster, no writer runs where no fault reaches it.
	r.Must(cluster.Cordon(t.Context(), true, realnodes.ControlPlaneNode))
	r.sentinel, err = cluster.InstallSentinel(starting(t), "sentinel.nodeMonitorGracePeriod="+grace.String())
	r.Must(err)

	r.Must(r.nodes.LosePackets(5, r.nodes.Names()...))
	r.expectNoRemoval("the kubelets restart", r.restartKubelets)
	r.expectNoRemoval("an agent is killed, and another's pod deleted", r.endAgents)
	r.expectNoRemoval("the chart is upgraded", r.upgrade)
	r.expectNoRemoval("a node is busy", func() { r.freeze(r.withoutLeader()[0]) })
	r.expectNoRemoval("the leader's node is busy", func() { r.freeze(r.leaderNode()) })
	r.Must(r.nodes.Heal(r.nodes.Names()...))

	dead := r.withoutLeader()[0]
	r.testFailover(dead)
	r.testUninstall(dead)
}

// expectNoRemoval goes on until the sentinel is as it was before the fault.
func (r sentinelFixture) expectNoRemoval(what string, fault func()) {
	start := time.Now()
	fault()
	r.Eventually("the sentinel to recover after "+what, r.sentinel.Check, r.serving(0))
	if removals := r.service.Removals(); len(removals) > 0 {
		r.Fatalf("when %s, live endpoints were removed: %v", what, removals)
	}
	r.Logf("%s: no endpoint was removed in %s", what, time.Since(start).Round(time.Second))
}

func (r sentinelFixture) restartKubelets() {
	r.Must(r.nodes.RestartKubelet(r.nodes.Names()...))
	restarted := time.Now()
	for _, node := range r.nodes.Names() {
		r.Eventually("the new kubelet of "+node, r.renewedAfter(node, restarted))
	}
}

func (r sentinelFixture) endAgents() {
	agents, err := r.sentinel.Agents(r.Context())
	r.Must(err)
	agents = slices.DeleteFunc(agents, func(pod corev1.Pod) bool { return pod.Spec.NodeName == realnodes.ControlPlaneNode })
	killed, deleted := agents[0], agents[1]
	r.Must(r.nodes.CrashContainer(r.Context(), &killed))
	r.Must(r.Cluster.Client.CoreV1().Pods(deleted.Namespace).Delete(r.Context(), deleted.Name, metav1.DeleteOptions{}))
	r.Eventually("the one to restart, and the other to be gone",
		r.pods(killed.Namespace, "", 1, func(pod corev1.Pod) bool {
			return pod.Name == killed.Name && pod.Status.ContainerStatuses[0].RestartCount > killed.Status.ContainerStatuses[0].RestartCount
		}),
		r.pods(deleted.Namespace, "", 0, func(pod corev1.Pod) bool { return pod.Name == deleted.Name }))
}

func (r sentinelFixture) upgrade() {
	r.Must(r.sentinel.Upgrade(starting(r.T), "sentinel.podLabels.upgraded=yes", "sentinel.agent.podLabels.upgraded=yes"))
	r.Eventually("every pod to be replaced", r.pods(realnodes.SentinelNamespace, "!upgraded", 0, anyPod))
}

func (r sentinelFixture) freeze(node string) {
	r.Must(r.nodes.Freeze(node))
	frozen := time.Now()
	r.Throughout(freezeLength, node+" to keep its endpoint", r.serving(0))
	// A request may have been on its way.
	r.Now(not(r.renewedAfter(node, frozen.Add(freezeLength/4))))
	r.Must(r.nodes.Thaw(node))
	r.Eventually(node+" to run again", r.renewedAfter(node, time.Now()))
}

// testFailover gives the node the only pod of a second Service, and powers it off.
func (r sentinelFixture) testFailover(node string) {
	r.Apply(singleService, node, web.Image)
	r.Eventually("the second Service", r.singleServes)

	r.Must(r.nodes.Kill(node))
	r.Eventually("the dead node's endpoint to go", labtest.Endpoints(r.service, len(r.nodes.Names())-1))
	r.Now(r.NotReady(0), r.singleServes)
	r.Eventually("the last endpoint of the second Service to go", not(r.singleServes))
	r.Now(r.NotReady(1))
	if removals := r.service.Removals(); len(removals) != 1 || removals[0].Node != node {
		r.Fatalf("%s died, and these endpoints were removed: %v", node, removals)
	}
}

// testUninstall cuts the leader's node off, so that its writer never hears of the uninstall.
func (r sentinelFixture) testUninstall(dead string) {
	others := slices.DeleteFunc(r.withoutLeader(), func(name string) bool { return name == dead })
	cut := []string{r.leaderNode(), others[0]}
	r.Must(r.nodes.CutClients(realnodes.Refusal, []realnodes.Client{realnodes.Kubelets, realnodes.Pods}, cut...))
	r.Eventually("the nodes to be held", r.held(cut[0]), r.held(cut[1]))
	r.Throughout(2*monitorPeriod, "them to keep their endpoints past the grace", r.serving(1))

	r.Must(r.sentinel.Uninstall(starting(r.T)))
	r.Eventually("the stock controller manager to mark them", r.serving(1+len(cut)), r.stock)
	r.Must(r.nodes.Heal(cut...))
	r.Throughout(2*monitorPeriod, "the writers that still run to bring nothing back", r.stock)
}

// monitorPeriod is how often the controller manager checks the nodes.
const monitorPeriod = 5 * time.Second

const singleService = `
apiVersion: v1
kind: Pod
metadata: {name: single, labels: {app: single}}
spec:
  nodeName: %s
  containers: [{name: web, image: %s, imagePullPolicy: Never, ports: [{containerPort: 8080}]}]
---
apiVersion: v1
kind: Service
metadata: {name: single}
spec:
  selector: {app: single}
  ports: [{port: 8080}]
`

func (r sentinelFixture) singleServes(ctx context.Context) error {
	list, err := r.Cluster.Client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=single"})
	r.Must(err) // It must not pass for the endpoint's end.
	for _, slice := range list.Items {
		if len(slice.Endpoints) == 1 && *slice.Endpoints[0].Conditions.Ready {
			return nil
		}
	}
	return errors.New("the second Service has no ready endpoint")
}

func (r sentinelFixture) leaderNode() string {
	leader, err := r.sentinel.Leader(r.Context())
	r.Must(err)
	return leader.Spec.NodeName
}

func (r sentinelFixture) withoutLeader() []string {
	names, err := r.sentinel.WithoutLeader(r.Context())
	r.Must(err)
	return names
}

func (r sentinelFixture) renewedAfter(node string, since time.Time) labtest.Check {
	return func(ctx context.Context) error {
		lease, err := r.Cluster.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node, metav1.GetOptions{})
		r.Must(err)
		return labtest.Expect(nil, lease.Spec.RenewTime.After(since), "the lease of %s was last renewed at %v", node, lease.Spec.RenewTime)
	}
}

// holdMarks reports which of the hold's marks a node has.
func holdMarks(node *corev1.Node) (taint, condition bool) {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == hold.HeldTaint }),
		slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == hold.HeldCondition })
}

func (r sentinelFixture) held(name string) labtest.Check {
	return func(ctx context.Context) error {
		node, err := r.Cluster.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		taint, condition := holdMarks(node)
		return labtest.Expect(err, taint && condition, "%s has the taint: %t, and the condition: %t", name, taint, condition)
	}
}

// stock checks that nothing of the hold is left.
func (r sentinelFixture) stock(ctx context.Context) error {
	client, get := r.Cluster.Client, metav1.GetOptions{}
	_, policyErr := client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, wire.PolicyName, get)
	_, bindingErr := client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(ctx, wire.PolicyName, get)
	_, parameterErr := client.CoreV1().ServiceAccounts(realnodes.SentinelNamespace).Get(ctx, wire.ParameterName, get)
	_, leaseErr := client.CoordinationV1().Leases(realnodes.SentinelNamespace).Get(ctx, wire.LeaseName, get)
	for what, err := range map[string]error{"policy": policyErr, "binding": bindingErr, "parameter": parameterErr, "Lease": leaseErr} {
		if !apierrors.IsNotFound(err) {
			return errors.Join(fmt.Errorf("the %s is not gone", what), err)
		}
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	for _, node := range nodes.Items {
		if taint, condition := holdMarks(&node); taint || condition {
			return fmt.Errorf("%s has the taint: %t, and the condition: %t", node.Name, taint, condition)
		}
	}
	return err
}
