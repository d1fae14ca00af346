package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Scope says which VPAs a View has.
type Scope struct {
	// Recommender is the name that they must have in spec.recommenders. Empty means any.
	Recommender string
	// Namespace is where they must be. Empty means anywhere that is not Ignored.
	Namespace string
	Ignored   []string
	// Nodes has the view watch the cluster's nodes.
	Nodes bool
}

func (s Scope) fieldSelector() string {
	var terms []fields.Selector
	for _, namespace := range s.Ignored {
		terms = append(terms, fields.OneTermNotEqualSelector("metadata.namespace", namespace))
	}
	return fields.AndSelectors(terms...).String()
}

// An Observer is told of a VPA that should not wait for the next pass: it is new, changed or
// gone, its target was looked up, or one of its pods shows a new kill. That pod is passed,
// since it may be gone already. An Observer may call the View.
type Observer func(vpa cache.ObjectName, killed ...*Pod)

// A View caches a cluster. While the API server is away, it stays as it was.
type View struct {
	client    *Client
	scope     Scope
	observer  Observer
	informers []informer.Runner
	scales    *scales

	mu          sync.RWMutex
	vpas        map[cache.ObjectName]*VPA
	workloads   map[namespacedRef]*workload
	pods        podIndex
	holds       map[string]Hold          // by namespace
	hpas        map[namespacedRef][]*hpa // by target
	nodes       map[string]sizing.Resources
	largestNode sizing.Resources
	// defaultsAfterAdmission says when the API server fills in pod-level requests.
	defaultsAfterAdmission bool
}

// A namespacedRef is a Ref with its namespace.
type namespacedRef struct {
	namespace string
	Ref
}

// NewView returns a View that must be Run.
func NewView(client *Client, scope Scope, observer Observer) *View {
	v := &View{
		client:    client,
		scope:     scope,
		observer:  observer,
		vpas:      map[cache.ObjectName]*VPA{},
		workloads: map[namespacedRef]*workload{},
		pods:      newPodIndex(),
		holds:     map[string]Hold{},
		hpas:      map[namespacedRef][]*hpa{},
		nodes:     map[string]sizing.Resources{},
	}
	v.scales = newScales(client, v.targetChanged)
	addInformer(v, watchedKind{resource: vpaResource}, new(vpav1.VerticalPodAutoscaler), trimVPA, v.vpaChanged)
	addInformer(v, watchedKind{resource: corev1.SchemeGroupVersion.WithResource("pods")}, new(corev1.Pod), trimPod, v.podChanged)
	for kind, k := range workloadKinds {
		addInformer(v, watchedKind{resource: k.resource}, k.example, trimWorkload, func(old, updated *workload) { v.workloadChanged(kind, old, updated) })
	}
	addInformer(v, watchedKind{
		resource: autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"),
		without:  "Cannot read HorizontalPodAutoscalers; a VPA and an HPA on the same resource will chase each other",
	}, new(autoscalingv2.HorizontalPodAutoscaler), trimHPA, v.hpaChanged)
	if scope.Nodes {
		addInformer(v, watchedKind{
			resource: corev1.SchemeGroupVersion.WithResource("nodes"), clusterWide: true,
			without: "Cannot read Nodes; a recommendation may be larger than any of them",
		}, new(corev1.Node), trimNode, v.nodeChanged)
	}
	return v
}

// Run keeps the view current until ctx ends, and calls synced once everything has been
// read. Until then a missing pod, workload or hold means nothing.
func (v *View) Run(ctx context.Context, synced func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { v.scales.run(ctx) })
	informer.RunAll(ctx, v.informers, func() {
		v.readVersion(ctx)
		synced()
	})
}

// VPAs returns the names of those in scope.
func (v *View) VPAs() []cache.ObjectName {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Keys(v.vpas))
}

// VPA returns nil if there is no such VPA in scope.
func (v *View) VPA(name cache.ObjectName) *VPA {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.vpas[name]
}

func (v *View) vpaChanged(old, updated *VPA) {
	name := cache.MetaObjectToName(cmp.Or(updated, old))
	v.mu.Lock()
	// While a VPA is deleted in the foreground, each new checkpoint would keep it waiting.
	if updated != nil && updated.DeletionTimestamp == nil && (v.scope.Recommender == "" || updated.names(v.scope.Recommender)) {
		v.vpas[name] = updated
	} else {
		delete(v.vpas, name)
	}
	v.mu.Unlock()
	v.observer(name)
}

func (v *View) podChanged(old, updated *Pod) {
	v.mu.Lock()
	v.pods.remove(cache.MetaObjectToName(cmp.Or(updated, old)))
	if updated != nil {
		v.pods.add(updated)
	}
	v.mu.Unlock()

	if updated == nil || !updated.killedSince(old) {
		return
	}
	for _, name := range v.find(updated.Namespace, func(vpa *VPA) bool {
		selector, err := v.selector(vpa)
		return err == nil && v.belongs(updated, vpa.Target, selector)
	}) {
		v.observer(name, updated)
	}
}

func (v *View) targetChanged(target namespacedRef) {
	for _, name := range v.find(target.namespace, func(vpa *VPA) bool { return vpa.Target == target.Ref }) {
		v.observer(name)
	}
}

// find calls match with the lock held.
func (v *View) find(namespace string, match func(*VPA) bool) (names []cache.ObjectName) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for name, vpa := range v.vpas {
		if name.Namespace == namespace && match(vpa) {
			names = append(names, name)
		}
	}
	return names
}

func (v *View) workloadChanged(kind string, old, updated *workload) {
	w := cmp.Or(updated, old)
	ref := namespacedRef{w.Namespace, Ref{Kind: kind, Name: w.Name}}
	v.mu.Lock()
	defer v.mu.Unlock()
	// What a deletion carries may be newer than what was counted.
	wasHeld, isHeld := v.workloads[ref] != nil && v.workloads[ref].held, updated != nil && updated.held
	if wasHeld != isHeld {
		v.holds[ref.namespace] = v.holds[ref.namespace].with(w, isHeld, time.Now())
	}
	if updated == nil {
		delete(v.workloads, ref)
	} else {
		v.workloads[ref] = updated
	}
}

// Hold returns the last hold in a namespace.
func (v *View) Hold(namespace string) Hold {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.holds[namespace]
}
