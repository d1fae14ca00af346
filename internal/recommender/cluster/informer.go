package cluster

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// follow has the view watch one kind. Each object is trimmed as it arrives, and
// changed is told of it; old is nil for a new one, and updated for a deleted one.
func follow[Full object, Trimmed any](v *View, resource schema.GroupVersionResource, example Full, trim func(Full) *Trimmed, changed func(old, updated *Trimmed)) {
	request := func(opts metav1.ListOptions) *rest.Request {
		opts.FieldSelector = v.scope.fieldSelector()
		return v.client.Request(http.MethodGet, resource, v.scope.Namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
				return request(opts).Do(ctx).Get()
			},
			WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
				opts.Watch = true
				return request(opts).Watch(ctx)
			},
		},
		Transform: func(obj any) (any, error) {
			if full, ok := obj.(Full); ok {
				return trim(full), nil
			}
			return obj, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { changed(nil, obj.(*Trimmed)) },
			UpdateFunc: func(old, updated any) { changed(old.(*Trimmed), updated.(*Trimmed)) },
			DeleteFunc: func(obj any) {
				if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
					obj = missed.Obj
				}
				changed(obj.(*Trimmed), nil)
			},
		},
	})
	v.informers = append(v.informers, informer)
}
