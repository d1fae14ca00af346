package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// watch calls observe with each version of each object until the lab closes.
//
// Both ends of a lead are timed by the arrival of such a version, so they share a
// clock and a delay. The API's own timestamps are only good to the second.
func watch[T informer.Object](ctx context.Context, c *lab.Cluster, source cache.ListerWatcher, example T, observe func(T, time.Time)) error {
	_, err := lab.Watch(ctx, c, source, example, informer.Options[T]{Changed: func(change informer.Change[T]) {
		if change.New != *new(T) {
			observe(change.New, time.Now())
		}
	}})
	return err
}

// marks follows which nodes the controller manager has marked.
type marks struct {
	mu    sync.Mutex
	since map[string]time.Time
}

func newMarks() *marks { return &marks{since: map[string]time.Time{}} }

func watchMarks(ctx context.Context, c *lab.Cluster) (*marks, error) {
	m := newMarks()
	return m, watch(ctx, c, informer.Source(c.Client.CoreV1().Nodes(), "", ""), &corev1.Node{}, m.observe)
}

func (m *marks) observe(node *corev1.Node, now time.Time) {
	marked := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if !marked {
		delete(m.since, node.Name)
	} else if m.since[node.Name].IsZero() {
		m.since[node.Name] = now
	}
}

// first returns the time of the oldest mark that still stands.
func (m *marks) first() (time.Time, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.since) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(slices.Collect(maps.Values(m.since)), time.Time.Compare), true
}

// dependents follows a seed's Deployments, which only the prober scales.
type dependents struct {
	mu         sync.Mutex
	states     map[types.NamespacedName]dependent
	scaleDowns int
}

type dependent struct {
	scaledDownAt time.Time // zero unless its spec has no replicas
	ready        bool
}

func newDependents() *dependents {
	return &dependents{states: map[types.NamespacedName]dependent{}}
}

func watchDependents(ctx context.Context, c *lab.Cluster) (*dependents, error) {
	d := newDependents()
	return d, watch(ctx, c, informer.Source(c.Client.AppsV1().Deployments(""), "", ""), &appsv1.Deployment{}, d.observe)
}

func (d *dependents) observe(deployment *appsv1.Deployment, now time.Time) {
	name := types.NamespacedName{Namespace: deployment.Namespace, Name: deployment.Name}
	d.mu.Lock()
	defer d.mu.Unlock()
	state := d.states[name]
	state.ready = deployment.Status.ReadyReplicas > 0
	if *deployment.Spec.Replicas > 0 {
		state.scaledDownAt = time.Time{}
	} else if state.scaledDownAt.IsZero() {
		state.scaledDownAt = now
		d.scaleDowns++
	}
	d.states[name] = state
}

// scaledDownAt returns since when a dependent has been at zero without a break. A
// scale-down that was undone protects nothing.
func (d *dependents) scaledDownAt(name types.NamespacedName) (time.Time, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at := d.states[name].scaledDownAt
	return at, !at.IsZero()
}

// down returns the number of dependents that are scaled down or not ready.
func (d *dependents) down() (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, state := range d.states {
		if !state.ready || !state.scaledDownAt.IsZero() {
			n++
		}
	}
	return n
}

// scaleDownCount returns how often any dependent has gone to zero, however briefly.
func (d *dependents) scaleDownCount() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.scaleDowns
}
