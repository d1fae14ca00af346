package cluster

import (
	"context"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// scopedClient lists and watches one resource in a namespace, or in all if that is empty.
type scopedClient struct {
	client    *Client
	resource  schema.GroupVersionResource
	namespace string
}

func (c scopedClient) request(opts metav1.ListOptions) *rest.Request {
	return c.client.Request(http.MethodGet, c.resource, c.namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (c scopedClient) List(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	return c.request(opts).Do(ctx).Get()
}

func (c scopedClient) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	return c.request(opts).Watch(ctx)
}

// addInformer has the view watch one kind. In changed, old is nil for a new object, and
// updated for a deleted one.
func addInformer[Full object, T metav1.Object](v *View, resource schema.GroupVersionResource, example Full, trim func(Full) T, changed func(old, updated T)) {
	source := informer.Source(scopedClient{v.client, resource, v.scope.Namespace}, "", v.scope.fieldSelector())
	v.informers = append(v.informers, informer.New(source, example, trim, informer.Options[T]{
		Changed: func(c informer.Change[T]) { changed(c.Old, c.New) },
	}))
}
