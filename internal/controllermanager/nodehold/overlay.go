package nodehold

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/coordination"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/tools/cache"
)

// overlay is an informer factory whose listers of T answer Get with show's version
// of the cached object. Lists, stores, events and other kinds are left as they are.
type overlay[T runtime.Object] struct {
	informers.SharedInformerFactory
	show func(T) T
	// added is told of each event handler for T, unless it is nil.
	added func(cache.ResourceEventHandler)
}

func (o overlay[T]) Core() core.Interface                 { return core.New(o, "", nil) }
func (o overlay[T]) Coordination() coordination.Interface { return coordination.New(o, "", nil) }

func (o overlay[T]) InformerFor(example runtime.Object, build internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	informer := o.SharedInformerFactory.InformerFor(example, build)
	if _, ok := example.(T); ok {
		return overlayInformer[T]{informer, o}
	}
	return informer
}

type overlayInformer[T runtime.Object] struct {
	cache.SharedIndexInformer
	overlay overlay[T]
}

func (i overlayInformer[T]) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	if i.overlay.added != nil {
		i.overlay.added(handler)
	}
	return i.SharedIndexInformer.AddEventHandler(handler)
}

func (i overlayInformer[T]) GetIndexer() cache.Indexer {
	return overlayIndexer[T]{i.SharedIndexInformer.GetIndexer(), i.overlay.show}
}

type overlayIndexer[T runtime.Object] struct {
	cache.Indexer
	show func(T) T
}

func (i overlayIndexer[T]) GetByKey(key string) (item any, exists bool, err error) {
	item, exists, err = i.Indexer.GetByKey(key)
	if cached, ok := item.(T); ok {
		item = i.show(cached)
	}
	return item, exists, err
}
