// Package informer gives client-go's informer types, and has it keep only what a part reads.
package informer

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

// A Change is what has happened to one object. Old is nil for a new one, and New for one
// that was deleted.
type Change[T metav1.Object] struct {
	Old, New T
	// Initial means that New was in the first list.
	Initial bool
	// Missed means that the deletion was found by a later list, so Old may be out of date.
	Missed bool
}

// Options are the optional parts of an [Informer].
type Options[T metav1.Object] struct {
	// Changed is called for each change, in order. The cache has it by then, and may have
	// later ones.
	Changed func(Change[T])
	// Failed takes the place of [cache.DefaultWatchErrorHandler]. The informer tries again.
	Failed cache.WatchErrorHandlerWithContext
	// Index gives the key by which [Informer.ByIndex] finds an object.
	Index func(T) string
	// IndexName is for a lister on [Informer.Indexer] that looks for an index by its name.
	IndexName string
	// ByNamespace adds the index by which such a lister lists one namespace.
	ByNamespace bool
}

// An Informer caches the objects of one kind. While the API server is away, the cache
// stays as it was.
type Informer[T metav1.Object] struct {
	informer  cache.SharedIndexInformer
	synced    cache.DoneChecker
	indexName string
}

// New returns an informer that stores what trim makes of each object. If Full and T are
// one type, trim must give the same result for an object that it has trimmed before.
func New[Full runtime.Object, T metav1.Object](source cache.ListerWatcher, example Full, trim func(Full) T, opts Options[T]) *Informer[T] {
	indexers := cache.Indexers{}
	if opts.Index != nil {
		indexers[opts.IndexName] = func(obj any) ([]string, error) { return []string{opts.Index(obj.(T))}, nil }
	}
	if opts.ByNamespace {
		// A lister looks it up with an ObjectMeta, which is no T.
		indexers[cache.NamespaceIndex] = cache.MetaNamespaceIndexFunc
	}
	informer := cache.NewSharedIndexInformer(source, example, 0, indexers)
	// These calls fail only on an informer that has been started.
	utilruntime.Must(informer.SetTransform(func(obj any) (any, error) {
		if full, ok := obj.(Full); ok {
			return trim(full), nil
		}
		return obj, nil
	}))
	if opts.Failed != nil {
		utilruntime.Must(informer.SetWatchErrorHandlerWithContext(opts.Failed))
	}
	synced := informer.HasSyncedChecker()
	if opts.Changed != nil {
		registration, err := informer.AddEventHandler(handler(opts.Changed))
		utilruntime.Must(err)
		synced = registration.HasSyncedChecker()
	}
	return &Informer[T]{informer, synced, opts.IndexName}
}

func handler[T metav1.Object](changed func(Change[T])) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(obj any, initial bool) { changed(Change[T]{New: obj.(T), Initial: initial}) },
		UpdateFunc: func(old, updated any) { changed(Change[T]{Old: old.(T), New: updated.(T)}) },
		DeleteFunc: func(obj any) {
			tombstone, missed := obj.(cache.DeletedFinalStateUnknown)
			if missed {
				obj = tombstone.Obj
			}
			if old, ok := obj.(T); ok {
				changed(Change[T]{Old: old, Missed: missed})
			}
		},
	}
}

// A Client lists and watches, as typed, dynamic and metadata clients do.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Source returns the objects of a client that match the selectors, which may be empty.
func Source[List runtime.Object](client Client[List], labelSelector, fieldSelector string) cache.ListerWatcher {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			opts.LabelSelector, opts.FieldSelector = labelSelector, fieldSelector
			return client.List(ctx, opts)
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.LabelSelector, opts.FieldSelector = labelSelector, fieldSelector
			return client.Watch(ctx, opts)
		},
	}
}

// Run keeps the cache current until ctx ends.
func (i *Informer[T]) Run(ctx context.Context) { i.informer.RunWithContext(ctx) }

// Synced returns a channel that is closed once the first list is in the cache, and Changed
// has been called for all of it.
func (i *Informer[T]) Synced() <-chan struct{} { return i.synced.Done() }

// HasSynced reports whether Synced is closed.
func (i *Informer[T]) HasSynced() bool { return cache.IsDone(i.synced) }

// Get returns a cached object, which must not be changed.
func (i *Informer[T]) Get(name cache.ObjectName) (obj T, found bool) {
	stored, _, _ := i.informer.GetStore().GetByKey(name.String()) // A store in memory cannot fail.
	obj, found = stored.(T)
	return obj, found
}

// List returns all cached objects, in any order.
func (i *Informer[T]) List() []T { return typed[T](i.informer.GetStore().List()) }

// ByIndex returns the objects to which [Options.Index] has given a key.
func (i *Informer[T]) ByIndex(key string) []T {
	stored, err := i.informer.GetIndexer().ByIndex(i.indexName, key)
	utilruntime.Must(err) // There is no Index.
	return typed[T](stored)
}

// IndexKeys returns the keys for which ByIndex finds an object.
func (i *Informer[T]) IndexKeys() []string {
	return i.informer.GetIndexer().ListIndexFuncValues(i.indexName)
}

// Indexer returns the cache, to build one of client-go's listers on.
func (i *Informer[T]) Indexer() cache.Indexer { return i.informer.GetIndexer() }

func typed[T metav1.Object](stored []any) []T {
	objects := make([]T, len(stored))
	for i, obj := range stored {
		objects[i] = obj.(T)
	}
	return objects
}

// A Runner is an informer of any kind.
type Runner interface {
	Run(context.Context)
	Synced() <-chan struct{}
}

// RunAll runs informers until ctx ends. It calls synced, unless that is nil, once all are.
func RunAll[R Runner](ctx context.Context, informers []R, synced func()) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // Or a panic in synced would wait for ever.
	for _, i := range informers {
		wg.Go(func() { i.Run(ctx) })
	}
	for _, i := range informers {
		select {
		case <-i.Synced():
		case <-ctx.Done():
			return
		}
	}
	if synced != nil {
		synced()
	}
	<-ctx.Done()
}
