package realnodes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/gatewayapi"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const (
	namespace = "holdfast-system"
	// grace is that of testdata, with a renewal every 5 s.
	grace                = 30 * time.Second
	leaseDurationSeconds = 20
	// cutLength is long enough for a stock controller manager to mark every node.
	cutLength = grace + 15*time.Second
)

// TestRealChart installs every part of a release with Helm, and sees each do its job.
func TestRealChart(t *testing.T) {
	labtest.NeedNamespace(t)
	l := labtest.New(t)
	chart, err := realnodes.BuildRelease(t.Context(), l)
	labtest.Must(t, err)
	t.Parallel() // The build would starve the other tests.
	ctx := starting(t)
	cluster, err := realnodes.StartKubeadm(ctx, l, "host", lab.ControllerManagerOptions{Grace: grace},
		lab.NodeOptions{Count: 3, LeaseDurationSeconds: leaseDurationSeconds})
	labtest.Must(t, err)
	r := newFixture(t, cluster.Cluster, cluster.Nodes)

	restricted := corev1ac.Namespace(namespace).WithLabels(map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
	_, namespaceErr := r.Cluster.Client.CoreV1().Namespaces().Apply(ctx, restricted, lab.ApplyOptions)
	_, metricsErr := podmetrics.Start(ctx, r.Cluster)
	r.Must(errors.Join(namespaceErr, metricsErr, r.Cluster.EnsureNamespace(ctx, tenantName),
		gatewayapi.InstallCRDs(ctx, r.Cluster, gatewayapi.Resources...), vpa.InstallCRDs(ctx, r.Cluster)))
	r.expectRestricted()

	// Helm would wait for ever for the gateway's load balancer.
	_, err = cluster.Helm(ctx, "install", "holdfast", chart, "--namespace="+namespace, "--values=testdata/values.yaml",
		"--set=image.repository="+realnodes.ReleaseRepository, "--set=gateway.service.type=NodePort", "--wait", "--timeout=3m")
	r.Must(err)
	r.ApplyFile("testdata/gateway.yaml")
	r.ApplyFile("testdata/workloads.yaml")

	t.Run("parts", func(t *testing.T) {
		parts := fixture{r.For(t), r.service}
		parts.run("prober", testProber)
		parts.run("weeder", testWeeder)
		parts.run("gateway", testGateway)
		parts.run("recommender", testRecommender)
	})
	testControllerManager(r, cluster)

	r.Must(r.pods(namespace, "", 10, func(pod corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning && pod.Status.ContainerStatuses[0].RestartCount == 0
	})(r.Context()))
	_, err = cluster.Helm(r.Context(), "uninstall", "holdfast", "--namespace="+namespace, "--timeout=3m")
	r.Must(err)
	r.Eventually("the parts to be gone", r.pods(namespace, "", 0, anyPod))
}

func anyPod(corev1.Pod) bool { return true }

// pods counts those that match both the selector and the function.
func (r fixture) pods(namespace, selector string, want int, match func(corev1.Pod) bool) labtest.Check {
	return func(ctx context.Context) error {
		list, err := r.Cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		var states []string
		var got int
		for _, pod := range list.Items {
			states = append(states, fmt.Sprint(pod.Name, " ", pod.Status.Phase, " ", pod.Status.ContainerStatuses))
			if match(pod) {
				got++
			}
		}
		return labtest.Expect(nil, got == want, "%d pods match, and not %d, of:\n%s", got, want, strings.Join(states, "\n"))
	}
}

// expectRestricted shows that the label is in force.
func (r fixture) expectRestricted() {
	plain := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: web.Image}}}}
	r.Eventually("a plain pod to be refused", func(ctx context.Context) error {
		_, err := r.Cluster.Client.CoreV1().Pods(namespace).Create(ctx, plain, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return labtest.Expect(nil, strings.Contains(fmt.Sprint(err), `violates PodSecurity "restricted`), "the answer is %v", err)
	})
}

func testGateway(r fixture) {
	service, err := r.Cluster.Client.CoreV1().Services(namespace).Get(r.Context(), "holdfast-gateway", metav1.GetOptions{})
	r.Must(err)
	url := fmt.Sprintf("http://%s:%d/", r.pod("node-0").Status.HostIP, service.Spec.Ports[0].NodePort)
	unseen := []string{r.pod("node-0").Name, r.pod("node-1").Name, r.pod("node-2").Name}
	r.Eventually("each web pod to answer through the gateway", func(ctx context.Context) error {
		answer, err := r.get(ctx, url)
		unseen = slices.DeleteFunc(unseen, func(name string) bool { return name+"\n" == answer })
		return labtest.Expect(err, len(unseen) == 0, "%q have not", unseen)
	})
	r.Eventually("each replica to have saved its table", r.pods(namespace, "app.kubernetes.io/component=gateway", 2, func(pod corev1.Pod) bool {
		page, _ := r.get(r.Context(), "http://"+pod.Status.PodIP+":9643/metrics")
		failures, err := lab.Metrics(page).Value("holdfast_gateway_table_save_failures_total")
		return err == nil && failures == 0
	}))
}

func testRecommender(r fixture) {
	r.Eventually("a recommendation", func(ctx context.Context) error {
		object, err := vpa.Get(ctx, r.Cluster, metav1.NamespaceDefault, web.Name)
		if err == nil && (object.Status.Recommendation == nil || len(object.Status.Recommendation.ContainerRecommendations) != 1) {
			return fmt.Errorf("the status is %+v", object.Status)
		}
		return err
	})
}

func testWeeder(r fixture) {
	var name string
	r.Eventually("a crash loop", r.pods(metav1.NamespaceDefault, "needs=database", 1, func(pod corev1.Pod) bool {
		name = pod.Name
		return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount >= 2 })
	}))
	_, err := r.Cluster.Client.CoreV1().Services(metav1.NamespaceDefault).
		Patch(r.Context(), "database", types.MergePatchType, []byte(`{"spec": {"selector": {"app": "web"}}}`), metav1.PatchOptions{})
	r.Must(err)
	r.Eventually("the pod to be deleted", r.pods(metav1.NamespaceDefault, "", 0, func(pod corev1.Pod) bool { return pod.Name == name }))
	r.Must(r.Cluster.Client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(r.Context(), "crashing", metav1.DeleteOptions{}))
}

// testControllerManager follows the steps in docs/install.md.
func testControllerManager(r fixture, cluster *realnodes.Kubeadm) {
	r.Must(cluster.ReconfigureControllerManager(starting(r.T), "--controllers=*,-node-lifecycle-controller,-taint-eviction-controller"))
	client, err := web.StartClientPod(starting(r.T), r.Cluster, r.Nodes, realnodes.ControlPlaneNode)
	r.Must(err)

	r.Must(r.Nodes.Hang(r.Nodes.Names()...))
	r.Throughout(cutLength, "the nodes to be held", r.serving(0))
	r.Must(r.Nodes.Heal(r.Nodes.Names()...))
	r.Eventually("the hold to end", r.released)
	expectNoLoss(r.T, client)

	// Only the chart's controller manager can do this now. It would hold a node whose pods answer.
	_, err = r.Cluster.Client.CoreV1().Nodes().Apply(r.Context(),
		corev1ac.Node("node-0").WithAnnotations(map[string]string{hold.OverrideAnnotation: string(hold.OverrideRelease)}), lab.ApplyOptions)
	r.Must(err)
	r.Must(r.Nodes.Cut("node-0"))
	labtest.Within(r.T, 2*labtest.Patience, "a single node to be marked", r.serving(1))
	r.Must(r.Nodes.Heal("node-0"))
	r.Eventually("it to return", r.serving(0))
}

func (r fixture) released(ctx context.Context) error {
	lease, err := r.Cluster.Client.CoordinationV1().Leases(namespace).Get(ctx, "holdfast-controller-manager", metav1.GetOptions{})
	state, held := lease.Annotations[nodehold.StateAnnotation]
	return labtest.Expect(err, !held, "it is %s", state)
}
