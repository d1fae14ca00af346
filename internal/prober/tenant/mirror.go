package tenant

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// mirror is a typed informer, indexed by the tenant namespace that an object
// belongs to: its own, or for a Cluster its name.
type mirror[T metav1.Object] struct {
	informer cache.SharedIndexInformer
	synced   chan struct{}
}

// newMirror stores what keep makes of each object, which is of example's type.
func newMirror[In runtime.Object, T metav1.Object](source cache.ListerWatcher, example In, keep func(In) T) *mirror[T] {
	informer := cache.NewSharedIndexInformer(source, example, 0, cache.Indexers{
		cache.NamespaceIndex: func(o any) ([]string, error) { return []string{namespaceOf(o)}, nil },
	})
	utilruntime.Must(informer.SetTransform(func(o any) (any, error) {
		if in, ok := o.(In); ok {
			return keep(in), nil
		}
		return o, nil // transformed before
	}))
	return &mirror[T]{informer: informer, synced: make(chan struct{})}
}

func mirrorCustom[T metav1.Object](client dynamic.Interface, resource schema.GroupVersionResource, keep func(*unstructured.Unstructured) T) *mirror[T] {
	return newMirror(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.Resource(resource).List(ctx, o)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			return client.Resource(resource).Watch(ctx, o)
		},
	}, &unstructured.Unstructured{}, keep)
}

func namespaceOf(o any) string {
	name, _ := cache.DeletionHandlingObjectToName(o) // every T has a name
	return cmp.Or(name.Namespace, name.Name)
}

// run keeps the mirror up to date until ctx ends. Unless changed is nil, it is
// called with the namespace of each object that changes.
func (m *mirror[T]) run(ctx context.Context, changed func(namespace string)) {
	synced := m.informer.HasSyncedChecker()
	if changed != nil {
		handler, err := m.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(o any) { changed(namespaceOf(o)) },
			UpdateFunc: func(_, o any) { changed(namespaceOf(o)) },
			DeleteFunc: func(o any) { changed(namespaceOf(o)) },
		})
		utilruntime.Must(err) // only a stopped informer refuses
		synced = handler.HasSyncedChecker()
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		m.informer.RunWithContext(ctx)
	}()
	select {
	case <-synced.Done():
		close(m.synced)
	case <-ctx.Done():
	}
	<-stopped
}

// wait reports whether the mirror was filled before ctx ended.
func (m *mirror[T]) wait(ctx context.Context) bool {
	select {
	case <-m.synced:
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *mirror[T]) namespaces() []string {
	return m.informer.GetIndexer().ListIndexFuncValues(cache.NamespaceIndex)
}

func (m *mirror[T]) in(namespace string) []T {
	objects, _ := m.informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace) // the index exists
	typed := make([]T, len(objects))
	for i, o := range objects {
		typed[i] = o.(T)
	}
	return typed
}
