package dependent

import (
	"cmp"
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// watches tells workloads that they have changed. That only ends a wait early:
// decisions are made on live reads, and every wait has a timer too.
type watches struct {
	client metadata.Interface

	mu          sync.Mutex
	start       func(informer.Runner) (stop func()) // nil unless running
	started     map[selection]*watch
	subscribers map[watchKey]map[*workload]bool
}

// A watch runs for as long as a Set uses it.
type watch struct {
	stop  func()
	users map[*Set]bool
}

// selection is the objects of a resource, in all namespaces, that have a name.
// An empty name stands for any.
type selection struct {
	resource schema.GroupVersionResource
	name     string
	// labelled keeps the labels, for a selector to match.
	labelled bool
}

// watchKey has an empty name for what a selector chooses in a namespace.
type watchKey struct {
	kind schema.GroupVersionKind
	cache.ObjectName
}

// change is when a watch told of a version.
type change struct {
	version    string
	generation int64
	at         time.Time
}

// seenAt is when the version of t was first heard of, which can be long before its turn to be read.
func (w *workload) seenAt(t *scaleTarget) time.Time {
	if c := w.lastChange.Load(); c != nil && c.version == t.GetResourceVersion() {
		return c.at
	}
	return time.Now()
}

// specChanged reports whether a watch has told of a newer spec than that of s.
func (s *scaleTarget) specChanged() bool {
	c := s.workload.lastChange.Load()
	return c != nil && c.generation > s.GetGeneration()
}

func newWatches(client metadata.Interface) *watches {
	return &watches{client: client, started: map[selection]*watch{}, subscribers: map[watchKey]map[*workload]bool{}}
}

func (ws *watches) run(ctx context.Context) {
	var informers sync.WaitGroup
	ws.mu.Lock()
	ws.start = func(i informer.Runner) func() {
		ctx, stop := context.WithCancel(ctx)
		informers.Go(func() { i.Run(ctx) })
		return stop
	}
	ws.mu.Unlock()

	<-ctx.Done()
	ws.mu.Lock()
	ws.start = nil
	ws.mu.Unlock()
	informers.Wait()
}

// use keeps s watched until user is released.
func (ws *watches) use(user *Set, kind schema.GroupVersionKind, s selection) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.start == nil {
		return
	}
	if ws.started[s] == nil {
		ws.started[s] = &watch{stop: ws.start(ws.newInformer(kind, s)), users: map[*Set]bool{}}
	}
	ws.started[s].users[user] = true
}

func (ws *watches) release(user *Set) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for s, w := range ws.started {
		if delete(w.users, user); len(w.users) == 0 {
			w.stop()
			delete(ws.started, s)
		}
	}
}

func (ws *watches) newInformer(kind schema.GroupVersionKind, s selection) informer.Runner {
	type meta = metav1.PartialObjectMetadata
	var fieldSelector string
	if s.name != "" {
		fieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, s.name).String()
	}
	trim := func(m *meta) *meta {
		m.Annotations, m.ManagedFields = nil, nil
		if !s.labelled {
			m.Labels = nil
		}
		return m
	}
	return informer.New(informer.Source(ws.client.Resource(s.resource), "", fieldSelector), &meta{}, trim, informer.Options[*meta]{
		Changed: func(c informer.Change[*meta]) {
			m := cmp.Or(c.New, c.Old)
			ws.notify(watchKey{kind, cache.MetaObjectToName(m)}, m)
			if s.labelled {
				ws.notify(watchKey{kind, cache.NewObjectName(m.Namespace, "")}, m)
			}
		},
	})
}

func (ws *watches) notify(t watchKey, m *metav1.PartialObjectMetadata) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.subscribers[t] {
		if w.selector == nil || w.selector.Matches(labels.Set(m.Labels)) {
			w.lastChange.Store(&change{m.ResourceVersion, m.Generation, time.Now()})
			w.changed.Send()
			w.set.changed.Send()
		}
	}
}

func (ws *watches) subscribe(w *workload) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.subscribers[w.watchKey] == nil {
		ws.subscribers[w.watchKey] = map[*workload]bool{}
	}
	ws.subscribers[w.watchKey][w] = true
}

func (ws *watches) unsubscribe(w *workload) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.subscribers[w.watchKey], w)
	if len(ws.subscribers[w.watchKey]) == 0 {
		delete(ws.subscribers, w.watchKey)
	}
}
