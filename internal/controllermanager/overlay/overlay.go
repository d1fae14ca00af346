// Package overlay shows a controller its own version of cached objects, which
// changes what it does without changing its code.
package overlay

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/apps"
	"k8s.io/client-go/informers/autoscaling"
	"k8s.io/client-go/informers/coordination"
	"k8s.io/client-go/informers/core"
	"k8s.io/client-go/informers/internalinterfaces"
	"k8s.io/client-go/tools/cache"
)

// Overlay makes the listers of T answer Get with a shown version of the cached
// object. Lists, stores, events and other kinds are left as they are. T must be in
// the API group core, apps, autoscaling or coordination.
type Overlay[T runtime.Object] struct {
	show func(T) T

	mu       sync.Mutex
	handlers []cache.ResourceEventHandler
}

// New returns an Overlay. show is called within each Get, by any goroutine. It
// must not change the object that it is given.
func New[T runtime.Object](show func(cached T) T) *Overlay[T] {
	return &Overlay[T]{show: show}
}

// Informers returns the factory to build the controller with.
func (o *Overlay[T]) Informers(shared informers.SharedInformerFactory) informers.SharedInformerFactory {
	return factory[T]{shared, o}
}

// Resend has the controller handle a cached object again, as if it had just been
// added. No event tells it when only the shown version changes.
func (o *Overlay[T]) Resend(cached T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, handler := range o.handlers {
		handler.OnAdd(cached, false)
	}
}

func (o *Overlay[T]) addHandler(handler cache.ResourceEventHandler) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handlers = append(o.handlers, handler)
}

type factory[T runtime.Object] struct {
	informers.SharedInformerFactory
	overlay *Overlay[T]
}

func (f factory[T]) Apps() apps.Interface                 { return apps.New(f, "", nil) }
func (f factory[T]) Autoscaling() autoscaling.Interface   { return autoscaling.New(f, "", nil) }
func (f factory[T]) Coordination() coordination.Interface { return coordination.New(f, "", nil) }
func (f factory[T]) Core() core.Interface                 { return core.New(f, "", nil) }

func (f factory[T]) InformerFor(example runtime.Object, build internalinterfaces.NewInformerFunc) cache.SharedIndexInformer {
	shared := f.SharedInformerFactory.InformerFor(example, build)
	if _, ok := example.(T); ok {
		return informer[T]{shared, f.overlay}
	}
	return shared
}

type informer[T runtime.Object] struct {
	cache.SharedIndexInformer
	overlay *Overlay[T]
}

func (i informer[T]) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	i.overlay.addHandler(handler)
	return i.SharedIndexInformer.AddEventHandler(handler)
}

func (i informer[T]) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	i.overlay.addHandler(handler)
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(handler, period)
}

func (i informer[T]) GetIndexer() cache.Indexer {
	return indexer[T]{i.SharedIndexInformer.GetIndexer(), i.overlay.show}
}

type indexer[T runtime.Object] struct {
	cache.Indexer
	show func(T) T
}

func (i indexer[T]) GetByKey(key string) (item any, exists bool, err error) {
	item, exists, err = i.Indexer.GetByKey(key)
	if cached, ok := item.(T); ok {
		item = i.show(cached)
	}
	return item, exists, err
}
