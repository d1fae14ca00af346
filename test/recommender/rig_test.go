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

// A rig is one cluster for all scenes.
type rig struct {
	cluster *lab.Cluster
	dynamic dynamic.Interface
	nodes   *fleet.Fleet
	usage   *podmetrics.Server
}

func TestRecommender(t *testing.T) {
	ctx := t.Context()
	labtest.Holdfast(t)
	cluster, err := labtest.New(t).StartCluster(ctx, "lab", lab.ClusterOptions{ControllerManager: &lab.ControllerManagerOptions{
		Args: []string{"--controllers=deployment,replicaset,statefulset,daemonset,job,cronjob,replicationcontroller"},
	}})
	labtest.Must(t, err)
	r := &rig{cluster: cluster, dynamic: dynamic.NewForConfigOrDie(cluster.Config())}
	r.nodes, err = fleet.Start(ctx, cluster, fleet.Options{Count: 1})
	labtest.Must(t, err)
	r.usage, err = podmetrics.Start(ctx, cluster)
	labtest.Must(t, err)
	labtest.Must(t, vpa.InstallCRDs(ctx, cluster))

	// These two change what the whole cluster has, and the first installs the CRD.
	t.Run("without-crd", r.scene(testWithoutCRD))
	t.Run("failing-metrics", r.scene(testFailingMetrics))
	for name, test := range map[string]func(*scene){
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
		"prometheus":  testPrometheus,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r.scene(test)(t)
		})
	}
}

// A scene is a test with a namespace, and recommenders, of its own.
type scene struct {
	*testing.T
	*rig
	namespace string
	started   int
}

func (r *rig) scene(test func(*scene)) func(*testing.T) {
	return func(t *testing.T) {
		_, namespace, _ := strings.Cut(t.Name(), "/")
		labtest.Must(t, r.cluster.EnsureNamespace(t.Context(), namespace))
		test(&scene{T: t, rig: r, namespace: namespace})
	}
}

func (s *scene) must(err error) {
	s.Helper()
	labtest.Must(s, err)
}

// start starts a recommender that is confined to the scene, and stands for no election.
func (s *scene) start(args ...string) *vpa.Replica {
	s.Helper()
	return s.startAnywhere(append([]string{"--vpa-object-namespace=" + s.namespace, "--leader-elect=false"}, args...)...)
}

func (s *scene) startAnywhere(args ...string) *vpa.Replica {
	s.Helper()
	s.started++
	replica, err := vpa.Start(s.Context(), s.cluster, labtest.Holdfast(s), fmt.Sprint(s.namespace, "-", s.started),
		append([]string{"--recommender-interval=250ms"}, args...)...)
	s.must(err)
	s.Cleanup(replica.Kill)
	return replica
}

// apply takes a manifest in which NAMESPACE is the scene's.
func (s *scene) apply(format string, args ...any) {
	s.Helper()
	s.must(s.cluster.Apply(s.Context(), fmt.Appendf(nil, strings.ReplaceAll(format, "NAMESPACE", s.namespace), args...)))
}

const app = "containers: [{name: app, image: app}]"

func template(name, podSpec string) string {
	return fmt.Sprintf("{metadata: {labels: {app: %s}}, spec: {nodeName: node-0, terminationGracePeriodSeconds: 0, %s}}", name, podSpec)
}

func (s *scene) deploy(name, podSpec string) {
	s.Helper()
	s.apply(`
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: NAMESPACE, name: %[1]s}
spec: {selector: {matchLabels: {app: %[1]s}}, template: %s}`, name, template(name, podSpec))
}

const forHoldfast = "recommenders: [{name: holdfast}]"

func (s *scene) autoscale(name, apiVersion, kind, target, spec string) {
	s.Helper()
	s.apply(`
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {namespace: NAMESPACE, name: %s}
spec: {targetRef: {apiVersion: %s, kind: %s, name: %s}, %s}`, name, apiVersion, kind, target, spec)
}

// web makes a Deployment and a VPA of that name.
func (s *scene) web(podSpec string) {
	s.Helper()
	s.deploy("web", podSpec)
	s.autoscale("web", "apps/v1", "Deployment", "web", forHoldfast)
}

func (s *scene) use(millicores, bytes int64) {
	s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: millicores, Bytes: bytes})
}

// freeze has the metrics API repeat one sample.
func (s *scene) freeze(millicores, bytes int64) {
	s.usage.Set(podmetrics.Match{Namespace: s.namespace}, podmetrics.Usage{Millicores: millicores, Bytes: bytes, At: time.Now()})
}

func (s *scene) pod(name string) *corev1.Pod {
	s.Helper()
	var pod *corev1.Pod
	labtest.Eventually(s, "a running pod of "+name, func(ctx context.Context) error {
		pods, err := s.cluster.Client.CoreV1().Pods(s.namespace).List(ctx, metav1.ListOptions{LabelSelector: "app=" + name, FieldSelector: "status.phase=Running"})
		if err != nil || len(pods.Items) == 0 {
			return fmt.Errorf("there is none (%w)", err)
		}
		pod = &pods.Items[0]
		return nil
	})
	return pod
}

func (s *scene) patch(resource schema.GroupVersionResource, name, patch string, subresource ...string) *unstructured.Unstructured {
	s.Helper()
	patched, err := s.dynamic.Resource(resource).Namespace(s.namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	s.must(err)
	return patched
}

// checkpoints returns them by the container that they are for.
func (s *scene) checkpoints() map[string]*unstructured.Unstructured {
	s.Helper()
	list, err := s.dynamic.Resource(checkpoints).Namespace(s.namespace).List(s.Context(), metav1.ListOptions{})
	s.must(err)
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
func (s *scene) status(name string) status {
	s.Helper()
	object, err := vpa.Get(s.Context(), s.cluster, s.namespace, name)
	s.must(err)
	st := status{object}
	if object.Status.Recommendation != nil {
		for _, r := range object.Status.Recommendation.ContainerRecommendations {
			for name, target := range r.Target {
				if target.Cmp(r.LowerBound[name]) < 0 || target.Cmp(r.UpperBound[name]) > 0 {
					s.Fatalf("the target is outside the bounds: %s", st)
				}
			}
		}
	}
	return st
}

func (s *scene) await(name, what string, ok func(status) bool) (st status) {
	s.Helper()
	labtest.Eventually(s, what, func(context.Context) error {
		if st = s.status(name); !ok(st) {
			return fmt.Errorf("the status is %s", st)
		}
		return nil
	})
	return st
}

func (s *scene) awaitApp(name string) status {
	s.Helper()
	return s.await(name, "a recommendation", func(st status) bool { return st.has("app") })
}

func (s *scene) metric(r *vpa.Replica, series string) float64 {
	s.Helper()
	value, err := r.Metric(s.Context(), series)
	s.must(err)
	return value
}

func (s *scene) awaitMetric(r *vpa.Replica, series string, least float64) {
	s.Helper()
	labtest.Eventually(s, fmt.Sprint(series, " to reach ", least), func(ctx context.Context) error {
		value, err := r.Metric(ctx, series)
		if err == nil && value < least {
			err = fmt.Errorf("it is %v", value)
		}
		return err
	})
}

// awaitPasses returns when the replica has had every chance to act on what is there now.
func (s *scene) awaitPasses(r *vpa.Replica) {
	s.Helper()
	const passes = "pass_duration_seconds_count"
	s.awaitMetric(r, passes, s.metric(r, passes)+5)
}

// awaitSaved returns when the checkpoints have all that the replica knows.
func (s *scene) awaitSaved(r *vpa.Replica) {
	s.Helper()
	s.awaitPasses(r)
	labtest.Eventually(s, "the checkpoints to be written", func(context.Context) error {
		if age := s.metric(r, "oldest_unsaved_seconds"); age > 0 {
			return fmt.Errorf("a change is %v s old", age)
		}
		return nil
	})
	s.awaitPasses(r)
}

func (s *scene) awaitEvent(reason, text string) {
	s.Helper()
	labtest.Eventually(s, "an Event "+reason, func(ctx context.Context) error {
		events, err := s.cluster.Client.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=" + reason})
		if err == nil && !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return strings.Contains(e.Message, text) }) {
			err = fmt.Errorf("none of %d says %q", len(events.Items), text)
		}
		return err
	})
}
