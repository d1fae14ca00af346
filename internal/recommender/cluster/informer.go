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

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// addInformer has the view watch one kind. In changed, old is nil for a new object, and
// updated for a deleted one.
func addInformer[Full object, T metav1.Object](v *View, resource schema.GroupVersionResource, example Full, trim func(Full) T, changed func(old, updated T)) {
	request := func(opts metav1.ListOptions) *rest.Request {
		opts.FieldSelector = v.scope.fieldSelector()
		return v.client.Request(http.MethodGet, resource, v.scope.Namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
	}
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			return request(opts).Do(ctx).Get()
		},
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.Watch = true
			return request(opts).Watch(ctx)
		},
	}
	v.informers = append(v.informers, informer.New(source, example, trim, informer.Options[T]{
		Changed: func(c informer.Change[T]) { changed(c.Old, c.New) },
	}))
}
