package recommender

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/api/recommender/v1alpha1"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/podmetrics"
	"github.com/holdfast-k8s/holdfast/internal/lab/vpa"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

const (
	mi = 1 << 20
	gi = 1 << 30
)

var (
	vpas             = vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalers")
	stockCheckpoints = vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalercheckpoints")
	checkpoints      = v1alpha1.GroupVersion.WithResource("recommendercheckpoints")
	deployments      = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
)

// A rig is a test with a namespace, and recommenders, of its own in a shared cluster.
type rig struct {
	*labtest.Rig
	dynamic dynamic.Interface
	usage   *podmetrics.Server
}

func TestRecommender(t *testing.T) {
	shared := labtest.Start(t, lab.ClusterOptions{ControllerManager: &lab.ControllerManagerOptions{
		Args: []string{"--controllers=deployment,replicaset,statefulset,daemonset,job,cronjob,replicationcontroller"},
	}})
	shared.StartNodes(shared.Cluster, fleet.Options{Count: 1})
	usage, err := podmetrics.Start(t.Context(), shared.Cluster)
	shared.Must(err)
	shared.Must(vpa.InstallCRDs(t.Context(), shared.Cluster))
	client := dynamic.NewForConfigOrDie(shared.Cluster.Config())
	newRig := func(t *testing.T) *rig { return &rig{shared.InNamespace(t), client, usage} }

	// These two change what the whole cluster has, and the first installs the CRD.
	t.Run("without-crd", func(t *testing.T) { testWithoutCRD(newRig(t)) })
	t.Run("failing-metrics", func(t *testing.T) { testFailingMetrics(newRig(t)) })
	for name, test := range map[string]func(*rig){
		"follows":     testFollowsUsage,
		"policy":      testPolicy,
		"names":       testNames,
		"targets":     testTargets,
		"containers":  testContainersComeAndGo,
		"oom":         testOOMKill,
		"hold":        testHold,
		"failover":    testFailover,
		"checkpoints": testBadCheckpoints,
		"stock":       testStockCheckpoint,
		"stock-again": testStockWasBack,
		"recreated":   testRecreatedVPA,
		"observe":     testObserveOnly,
		"patches":     testPatches,
		"prometheus":  testPrometheus,
		"recreate":    testPodsGetWhatTheBacktestPredicts(backtest.Recreate),
		"in-place":    testPodsGetWhatTheBacktestPredicts(backtest.InPlace),
		"old-pod":     testNewVPAOnAnOldPod,
		"pod-limit":   testPodLevelLimit,
		"hpa":         testHPA,
		"stock-chart": testStockChart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t))
		})
	}
}

// start starts a recommender that is confined to the namespace, and stands for no election.
func (r *rig) start(args ...string) *lab.Replica {
	r.Helper()
	return r.startAnywhere(append([]string{"--vpa-object-namespace=" + r.Namespace, "--leader-elect=false"}, args...)...)
}

func (r *rig) startAnywhere(args ...string) *lab.Replica {
	r.Helper()
	replica, err := vpa.Start(r.Context(), r.Cluster, labtest.Holdfast(r), r.ProcessName("recommender"),
		append([]string{"--recommender-interval=250ms"}, args...)...)
	r.Must(err)
	r.Cleanup(replica.Kill)
	return replica
}

// apply takes a manifest in which NAMESPACE is the test's.
func (r *rig) apply(format string, args ...any) {
	r.Helper()
	r.Apply(strings.ReplaceAll(format, "NAMESPACE", r.Namespace), args...)
}

const app = "containers: [{name: app, image: app}]"

func template(name, podSpec string) string {
	return fmt.Sprintf("{metadata: {labels: {app: %s}}, spec: {nodeName: node-0, terminationGracePeriodSeconds: 0, %s}}", name, podSpec)
}

func (r *rig) deploy(name, podSpec string) {
	r.Helper()
	r.apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: NAMESPACE, name: %[1]s}
spec: {selector: {matchLabels: {app: %[1]s}}, template: %s}`, name, template(name, podSpec))
}

const forHoldfast = "recommenders: [{name: holdfast}]"

func (r *rig) autoscale(name, apiVersion, kind, target, spec string) {
	r.Helper()
	r.apply(`
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {namespace: NAMESPACE, name: %s}
spec: {targetRef: {apiVersion: %s, kind: %s, name: %s}, %s}`, name, apiVersion, kind, target, spec)
}

// web makes a Deployment and a VPA of that name.
func (r *rig) web(podSpec string) {
	r.Helper()
	r.deploy("web", podSpec)
	r.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast)
}

func (r *rig) use(millicores, bytes int64) {
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: millicores, Bytes: bytes})
}

// freeze has the metrics API repeat one sample.
func (r *rig) freeze(millicores, bytes int64) {
	r.usage.Set(podmetrics.Match{Namespace: r.Namespace}, podmetrics.Usage{Millicores: millicores, Bytes: bytes, At: time.Now()})
}

func (r *rig) pod(name string) *corev1.Pod {
	r.Helper()
	var pod *corev1.Pod
	r.Eventually("a running pod of "+name, func(ctx context.Context) error {
		pods, err := r.Cluster.Client.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + name, FieldSelector: "status.phase=Running"})
		if err != nil || len(pods.Items) == 0 {
			return fmt.Errorf("there is none (%w)", err)
		}
		pod = &pods.Items[0]
		return nil
	})
	return pod
}

func (r *rig) patch(resource schema.GroupVersionResource, name, patch string, subresource ...string) *unstructured.Unstructured {
	r.Helper()
	patched, err := r.dynamic.Resource(resource).Namespace(r.Namespace).Patch(r.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	r.Must(err)
	return patched
}

// checkpoints returns them by the container that they are for.
func (r *rig) checkpoints() map[string]*unstructured.Unstructured {
	r.Helper()
	list, err := r.dynamic.Resource(checkpoints).Namespace(r.Namespace).List(r.Context(), metav1.ListOptions{})
	r.Must(err)
	found := map[string]*unstructured.Unstructured{}
	for i, item := range list.Items {
		container, _, _ := unstructured.NestedString(item.Object, "spec", "container")
		found[container] = &list.Items[i]
	}
	return found
}

// A status is that of a VPA.
type status struct{ *vpav1.VerticalPodAutoscaler }

func (st status) of(container string) (r vpav1.RecommendedContainerResources) {
	if st.Status.Recommendation != nil {
		for _, r := range st.Status.Recommendation.ContainerRecommendations {
			if r.ContainerName == container {
				return r
			}
		}
	}
	return r
}

func (st status) cpu(container string) int64 {
	target := st.of(container).Target
	return target.Cpu().MilliValue()
}

func (st status) memory(container string) int64 {
	target := st.of(container).Target
	return target.Memory().Value()
}

func (st status) has(container string) bool { return st.of(container).Target != nil }

func (st status) condition(kind vpav1.VerticalPodAutoscalerConditionType) vpav1.VerticalPodAutoscalerCondition {
	if i := slices.IndexFunc(st.Status.Conditions, func(c vpav1.VerticalPodAutoscalerCondition) bool { return c.Type == kind }); i >= 0 {
		return st.Status.Conditions[i]
	}
	return vpav1.VerticalPodAutoscalerCondition{}
}

func (st status) is(kind vpav1.VerticalPodAutoscalerConditionType) bool {
	return st.condition(kind).Status == corev1.ConditionTrue
}

func (st status) String() string {
	text, _ := json.Marshal(st.Status)
	return string(text)
}

// status also checks what must hold of every status.
func (r *rig) status(name string) status {
	r.Helper()
	object, err := vpa.Get(r.Context(), r.Cluster, r.Namespace, name)
	r.Must(err)
	st := status{object}
	if object.Status.Recommendation != nil {
		for _, c := range object.Status.Recommendation.ContainerRecommendations {
			for name, target := range c.Target {
				if target.Cmp(c.LowerBound[name]) < 0 || target.Cmp(c.UpperBound[name]) > 0 {
					r.Fatalf("the target is outside the bounds: %s", st)
				}
			}
		}
	}
	return st
}

func (r *rig) await(name, what string, ok func(status) bool) (st status) {
	r.Helper()
	r.Eventually(what, func(context.Context) error {
		st = r.status(name)
		return labtest.Expect(nil, ok(st), "the status is %s", st)
	})
	return st
}

func (r *rig) awaitApp(name string) status {
	r.Helper()
	return r.await(name, "a recommendation", func(st status) bool { return st.has("app") })
}

func (r *rig) metric(replica *lab.Replica, series string) float64 {
	r.Helper()
	value, err := replica.Metric(r.Context(), series)
	r.Must(err)
	return value
}

func (r *rig) awaitMetric(replica *lab.Replica, series string, least float64) {
	r.Helper()
	r.Eventually(fmt.Sprint(series, " to reach ", least), func(ctx context.Context) error {
		value, err := replica.Metric(ctx, series)
		return labtest.Expect(err, value >= least, "it is %v", value)
	})
}

// awaitPasses returns when the replica has had every chance to act on what is there now.
func (r *rig) awaitPasses(replica *lab.Replica) {
	r.Helper()
	const passes = "pass_duration_seconds_count"
	r.awaitMetric(replica, passes, r.metric(replica, passes)+5)
}

// awaitSaved returns when the checkpoints have all that the replica knows.
func (r *rig) awaitSaved(replica *lab.Replica) {
	r.Helper()
	r.awaitPasses(replica)
	r.Eventually("the checkpoints to be written", func(context.Context) error {
		age := r.metric(replica, "oldest_unsaved_seconds")
		return labtest.Expect(nil, age <= 0, "a change is %v s old", age)
	})
	r.awaitPasses(replica)
}

func (r *rig) awaitEvent(reason, text string) {
	r.Helper()
	r.Eventually("an Event", r.HasEvent(r.Namespace, "reason="+reason, text))
}
