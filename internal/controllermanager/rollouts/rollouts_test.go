package rollouts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/kubernetes/pkg/controller"
)

const (
	grace           = 50 * time.Second
	namespace, name = "shop", "web"
)

// An outage is what a fakeHold says. The workloads have pods on node-0 and node-1.
type outage struct {
	held    string
	nowhere bool
}

var (
	none      = outage{}
	total     = outage{held: "node-0", nowhere: true}
	underPods = outage{held: "node-1"}
	elsewhere = outage{held: "node-9"}
)

type fakeHold struct {
	mu      sync.Mutex
	outage  outage
	changed chan struct{}
}

func (h *fakeHold) get() outage {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.outage
}

func (h *fakeHold) set(o outage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.changed)
	h.outage, h.changed = o, make(chan struct{})
}

func (h *fakeHold) AnyHeld() bool         { return h.get().held != "" }
func (h *fakeHold) Held(node string) bool { return h.get().held == node }
func (h *fakeHold) NowhereToRun() bool    { return h.get().nowhere }

func (h *fakeHold) Changed() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

// A world has one workload, and stands in for its controller.
type world struct {
	*testing.T
	hold    *fakeHold
	client  *fake.Clientset
	events  *record.FakeRecorder
	metrics *Metrics
	kind    string
	// shown and cached read the workload as its controller does, and as all others do.
	shown, cached func() runtime.Object
	resent        atomic.Int32
}

func start(t *testing.T, o outage, workload runtime.Object, owned ...runtime.Object) *world {
	w := &world{
		T: t, hold: &fakeHold{outage: o, changed: make(chan struct{})}, client: fake.NewSimpleClientset(append(owned, workload)...),
		events: record.NewFakeRecorder(10), metrics: NewMetrics(prometheus.NewRegistry()),
	}
	factory := informers.NewSharedInformerFactory(w.client, 0)
	w.must(controller.AddPodControllerIndexer(factory.Core().V1().Pods().Informer()))
	r := New(w.hold, grace, factory, w.events, w.metrics)
	var informer cache.SharedIndexInformer
	switch workload.(type) {
	case *appsv1.Deployment:
		w.kind, informer = kindDeployment, r.DeploymentInformers().Apps().V1().Deployments().Informer()
	case *appsv1.StatefulSet:
		w.kind, informer = kindStatefulSet, r.StatefulSetInformers().Apps().V1().StatefulSets().Informer()
	case *appsv1.DaemonSet:
		w.kind, informer = kindDaemonSet, r.DaemonSetInformers().Apps().V1().DaemonSets().Informer()
	default:
		w.kind, informer = kindAutoscaler, r.AutoscalerInformers().Autoscaling().V2().HorizontalPodAutoscalers().Informer()
	}
	reader := func(store cache.Store) func() runtime.Object {
		return func() runtime.Object {
			item, _, _ := store.GetByKey(namespace + "/" + name)
			return item.(runtime.Object)
		}
	}
	w.shown, w.cached = reader(informer.GetIndexer()), reader(informer.GetStore())
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{AddFunc: func(_ any, initial bool) {
		if !initial {
			w.resent.Add(1)
		}
	}})
	w.must(err)

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	t.Cleanup(func() { cancel(); wg.Wait(); factory.Shutdown() })
	factory.Start(ctx.Done())
	synctest.Wait()
	wg.Go(func() { r.Run(ctx) })
	synctest.Wait()
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) stopped() bool { return !equality.Semantic.DeepEqual(w.shown(), w.cached()) }

// after lets time pass, and checks the gauge, and the resends and Events since the last call.
func (w *world) after(d time.Duration, waiting, resends int, events ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := int(testutil.ToFloat64(w.metrics.waiting.WithLabelValues(w.kind))); got != waiting {
		w.Errorf("the gauge is %d, want %d", got, waiting)
	}
	if got := int(w.resent.Swap(0)); got != resends {
		w.Errorf("resent %d times, want %d", got, resends)
	}
	var got []string
	for len(w.events.Events) > 0 {
		got = append(got, <-w.events.Events)
	}
	if !slices.EqualFunc(got, events, strings.Contains) {
		w.Errorf("the Events are %q, want %q", got, events)
	}
}

var labelled = map[string]string{"app": name}

func meta(name string, owner ...string) metav1.ObjectMeta {
	m := metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Generation: 2, Labels: labelled}
	if len(owner) > 0 {
		m.OwnerReferences = []metav1.OwnerReference{{Kind: owner[0], Name: owner[1], UID: types.UID(owner[1]), Controller: new(true)}}
	}
	return m
}

func template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}}
}

// A fixture is a workload in mid-rollout from "old" to "new", with two old pods.
type fixture struct {
	deployment  *appsv1.Deployment
	replicaSet  *appsv1.ReplicaSet
	statefulSet *appsv1.StatefulSet
	daemonSet   *appsv1.DaemonSet
	autoscaler  *autoscalingv2.HorizontalPodAutoscaler
	pods        [2]*corev1.Pod
}

func newFixture(kind string) *fixture {
	f := &fixture{
		deployment: &appsv1.Deployment{
			ObjectMeta: meta(name),
			Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labelled}, Template: template("new")},
			Status:     appsv1.DeploymentStatus{ObservedGeneration: 2, Replicas: 2},
		},
		replicaSet: &appsv1.ReplicaSet{
			ObjectMeta: meta("old", kindDeployment, name),
			Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Template: template("old")},
		},
		statefulSet: &appsv1.StatefulSet{
			ObjectMeta: meta(name),
			Spec: appsv1.StatefulSetSpec{Replicas: new(int32(2)), UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
				Type: appsv1.RollingUpdateStatefulSetStrategyType, RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))},
			}},
			Status: appsv1.StatefulSetStatus{ObservedGeneration: 2, Replicas: 2, UpdateRevision: "new"},
		},
		daemonSet: &appsv1.DaemonSet{
			ObjectMeta: meta(name),
			Spec:       appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.RollingUpdateDaemonSetStrategyType}},
			Status:     appsv1.DaemonSetStatus{ObservedGeneration: 2, CurrentNumberScheduled: 2},
		},
		autoscaler: &autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: meta(name),
			Status: autoscalingv2.HorizontalPodAutoscalerStatus{Conditions: []autoscalingv2.HorizontalPodAutoscalerCondition{
				{Type: autoscalingv2.ScalingLimited, Reason: "ScaleDownLimit"},
			}},
		},
	}
	f.daemonSet.Annotations = map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}
	owner := []string{kind, name}
	if kind == kindDeployment {
		owner = []string{"ReplicaSet", "old"}
	}
	for i := range f.pods {
		f.pods[i] = &corev1.Pod{ObjectMeta: meta(fmt.Sprint(name, "-", i), owner...), Spec: corev1.PodSpec{NodeName: fmt.Sprint("node-", i)}}
		f.pods[i].Labels = podLabels("old", "1")
	}
	return f
}

func podLabels(revision, generation string) map[string]string {
	return map[string]string{appsv1.ControllerRevisionHashLabelKey: revision, "pod-template-generation": generation}
}

func startFixture(t *testing.T, kind string, o outage, edits ...func(*fixture)) *world {
	f := newFixture(kind)
	for _, edit := range edits {
		edit(f)
	}
	revision := func(hash string, n int64) *appsv1.ControllerRevision {
		r := &appsv1.ControllerRevision{ObjectMeta: meta(hash, kind, name), Revision: n}
		r.Labels = map[string]string{appsv1.ControllerRevisionHashLabelKey: hash}
		return r
	}
	workload := map[string]runtime.Object{
		kindDeployment: f.deployment, kindStatefulSet: f.statefulSet, kindDaemonSet: f.daemonSet, kindAutoscaler: f.autoscaler,
	}[kind]
	return start(t, o, workload, f.replicaSet, f.pods[0], f.pods[1], revision("old", 1), revision("new", 2))
}

func recreate(f *fixture) { f.deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }

func TestWhatWaits(t *testing.T) {
	const (
		goesOn   = "goes on"
		silently = "is stopped, with no report"
		noNode   = "no connected node can take a pod"
		heldPod  = "pod web-1 could not terminate, because its node node-1 is held"
	)
	asIs := func(*fixture) {}
	now := metav1.Now()
	for _, tc := range []struct {
		kind, name string
		outage     outage
		edit       func(*fixture)
		want       string
	}{
		{kindDeployment, "no hold", none, asIs, goesOn},
		{kindDeployment, "total cut", total, asIs, noNode},
		{kindDeployment, "rolling, with a node to go to", underPods, asIs, goesOn},
		{kindDeployment, "rolling in a tainted pool that is connected", outage{held: "node-9", nowhere: true}, asIs, goesOn},
		{kindDeployment, "Recreate on a held node", underPods, recreate, heldPod},
		{kindDeployment, "Recreate on connected nodes", elsewhere, recreate, goesOn},
		{kindDeployment, "Recreate with a terminating pod", underPods, func(f *fixture) { recreate(f); f.pods[1].DeletionTimestamp = &now }, heldPod},
		{kindDeployment, "Recreate with a failed pod", underPods, func(f *fixture) { recreate(f); f.pods[1].Status.Phase = corev1.PodFailed }, goesOn},
		{kindDeployment, "Recreate that has scaled down", total, func(f *fixture) { recreate(f); *f.replicaSet.Spec.Replicas = 0 }, goesOn},
		{kindDeployment, "just changed", total, func(f *fixture) { f.deployment.Generation, f.deployment.Status.UpdatedReplicas = 3, 2 }, noNode},
		{kindDeployment, "just scaled", total, func(f *fixture) { f.deployment.Generation, f.deployment.Spec.Template = 3, template("old") }, goesOn},
		{kindDeployment, "about to adopt", total, func(f *fixture) { f.replicaSet.OwnerReferences = nil }, noNode},
		{kindDeployment, "new, beside another's pods", total, func(f *fixture) { f.replicaSet.OwnerReferences[0].UID = "other" }, goesOn},
		{kindDeployment, "paused by its owner", total, func(f *fixture) { f.deployment.Spec.Paused = true }, goesOn},
		{kindDeployment, "being deleted", total, func(f *fixture) { f.deployment.DeletionTimestamp = &now }, goesOn},

		{kindStatefulSet, "total cut", total, asIs, noNode},
		{kindStatefulSet, "on a held node", underPods, asIs, heldPod},
		{kindStatefulSet, "on connected nodes", elsewhere, asIs, goesOn},
		{kindStatefulSet, "just changed or scaled", total, func(f *fixture) { f.statefulSet.Generation, f.statefulSet.Status.UpdatedReplicas = 3, 2 }, silently},
		{kindStatefulSet, "at its partition", total, func(f *fixture) { f.pods[1].Labels = podLabels("new", "") }, goesOn},
		{kindStatefulSet, "at a partition that counts from 1", total, func(f *fixture) { f.statefulSet.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }, goesOn},
		{kindStatefulSet, "its last old pod terminates", total, func(f *fixture) { f.pods[1].DeletionTimestamp = &now }, goesOn},
		{kindStatefulSet, "OnDelete", total, func(f *fixture) { f.statefulSet.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType }, goesOn},

		{kindDaemonSet, "total cut", total, asIs, noNode},
		{kindDaemonSet, "on a held node", underPods, asIs, heldPod},
		{kindDaemonSet, "on connected nodes", elsewhere, asIs, goesOn},
		{kindDaemonSet, "updated on the held node", underPods, func(f *fixture) { f.pods[1].Labels = podLabels("new", "2") }, goesOn},
		{kindDaemonSet, "on a tainted node", underPods, func(f *fixture) {
			f.daemonSet.Status = appsv1.DaemonSetStatus{ObservedGeneration: 2, NumberMisscheduled: 2}
		}, heldPod},
		{kindDaemonSet, "rolled back, on a tainted node", underPods, func(f *fixture) {
			f.daemonSet.Status = appsv1.DaemonSetStatus{ObservedGeneration: 2, NumberMisscheduled: 2}
			f.pods[0].Labels, f.pods[1].Labels = podLabels("new", "0"), podLabels("new", "0")
		}, silently},
		{kindDaemonSet, "just changed", total, func(f *fixture) { f.daemonSet.Generation, f.daemonSet.Status.UpdatedNumberScheduled = 3, 2 }, silently},
		{kindDaemonSet, "at rest", total, func(f *fixture) { f.daemonSet.Status.UpdatedNumberScheduled = 2 }, goesOn},
		{kindDaemonSet, "OnDelete", total, func(f *fixture) { f.daemonSet.Spec.UpdateStrategy.Type = appsv1.OnDeleteDaemonSetStrategyType }, goesOn},

		{kindAutoscaler, "total cut", total, asIs, noNode},
		{kindAutoscaler, "with a node to go to", underPods, asIs, goesOn},
		{kindAutoscaler, "at rest", total, func(f *fixture) { f.autoscaler.Status.Conditions = nil }, silently},
		{kindAutoscaler, "disabled by its owner", total, func(f *fixture) {
			f.autoscaler.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{
				ScaleDown: &autoscalingv2.HPAScalingRules{SelectPolicy: new(autoscalingv2.DisabledPolicySelect)},
			}
		}, goesOn},
	} {
		t.Run(tc.kind+"/"+tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := startFixture(t, tc.kind, tc.outage, tc.edit)
				if got := w.stopped(); got != (tc.want != goesOn) {
					t.Errorf("stopped is %t, want: %s", got, tc.want)
				}
				switch tc.want {
				case goesOn:
					w.after(time.Hour, 0, 0)
				case silently:
					w.after(time.Hour, 0, 1)
				default:
					w.after(time.Hour, 1, 1, tc.want)
				}
			})
		})
	}
}

func TestAWaitIsAnnouncedOnceAndEndsWithTheHold(t *testing.T) {
	for _, kind := range []string{kindDeployment, kindStatefulSet, kindDaemonSet, kindAutoscaler} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := startFixture(t, kind, none)
				before := w.cached().DeepCopyObject()
				w.after(time.Hour, 0, 0)
				for range 2 {
					w.hold.set(total)
					if !w.stopped() {
						t.Error("it is not stopped at once")
					}
					time.Sleep(time.Hour)
					w.resent.Store(0) // whether a review or the read came first
					w.after(time.Hour, 1, 0, "Waiting")

					w.hold.set(none)
					w.after(minReviewPeriod, 0, 1)
					if !equality.Semantic.DeepEqual(w.shown(), before) {
						t.Errorf("after the hold it is %v, want %v", w.shown(), before)
					}
				}
			})
		})
	}
}

func TestAStartIsNotAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startFixture(t, kindDeployment, total)
		w.after(grace-time.Second, 1, 1)
		w.hold.set(none)
		w.after(time.Hour, 0, 1)
	})
}

func TestAWaitBetweenTwoReviewsEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startFixture(t, kindDeployment, none)
		w.hold.set(total)
		w.shown()
		w.hold.set(none)
		w.after(minReviewPeriod, 0, 1)
	})
}

func TestAWaitEndsWithThePodOnTheHeldNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startFixture(t, kindDeployment, underPods, recreate)
		w.after(time.Hour, 1, 1, "node-1")
		w.must(w.client.CoreV1().Pods(namespace).Delete(t.Context(), "web-1", metav1.DeleteOptions{}))
		w.after(maxReviewPeriod, 0, 1)
	})
}

// A pod that is created during the wait must get the revision that the strategy allows.
func TestAStatefulSetKeepsToItsStrategy(t *testing.T) {
	set := newFixture(kindStatefulSet).statefulSet
	if got := (statefulSets{}).stopped(set).Spec.UpdateStrategy; got.Type != appsv1.OnDeleteStatefulSetStrategyType || *got.RollingUpdate.Partition != 1 {
		t.Errorf("a rolling update is shown as %v, want OnDelete with its partition", got)
	}
	set.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.RecreateStatefulSetStrategyType}
	if got := (statefulSets{}).stopped(set).Spec.UpdateStrategy; got.Type != appsv1.RollingUpdateStatefulSetStrategyType || *got.RollingUpdate.Partition != 2 {
		t.Errorf("Recreate is shown as %v, want a partition above all pods", got)
	}
}

func TestAnAutoscalerKeepsItsOtherRules(t *testing.T) {
	hpa := newFixture(kindAutoscaler).autoscaler
	hpa.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{
		ScaleUp:   &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(7))},
		ScaleDown: &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(9))},
	}
	got := autoscalers{}.stopped(hpa).Spec.Behavior
	if *got.ScaleUp.StabilizationWindowSeconds != 7 || *got.ScaleDown.StabilizationWindowSeconds != 9 || !neverScalesDown(got) {
		t.Errorf("it is shown with %v", got)
	}
}
