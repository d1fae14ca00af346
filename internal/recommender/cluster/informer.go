package cluster

import (
	"context"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// A watchedKind is one that the view keeps.
type watchedKind struct {
	resource schema.GroupVersionResource
	// clusterWide is for a kind without namespaces.
	clusterWide bool
	// without says what is lost if the kind may not be read. Empty means that it must be: the
	// view waits for it. The stock recommender's role lacks some that are not.
	without string
}

// addInformer has the view watch one kind. In changed, old is nil for a new object, and
// updated for a deleted one.
func addInformer[Full object, T metav1.Object](v *View, kind watchedKind, example Full, trim func(Full) T, changed func(old, updated T)) {
	request := func(opts metav1.ListOptions) *rest.Request {
		scope := v.scope
		if kind.clusterWide {
			scope = Scope{}
		}
		opts.FieldSelector = scope.fieldSelector()
		return v.client.Request(http.MethodGet, kind.resource, scope.Namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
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
	opts := informer.Options[T]{Changed: func(c informer.Change[T]) { changed(c.Old, c.New) }}
	if kind.without == "" {
		v.informers = append(v.informers, informer.New(source, example, trim, opts))
		return
	}
	o := &optional{without: kind.without, settled: make(chan struct{})}
	opts.Failed = o.failed
	o.Runner = informer.New(source, example, trim, opts)
	v.informers = append(v.informers, o)
}

// An optional informer also counts as synced once it has been refused. It goes on trying.
type optional struct {
	informer.Runner
	without        string
	settled        chan struct{}
	settle, report sync.Once
}

func (o *optional) Run(ctx context.Context) {
	informer.RunAll(ctx, []informer.Runner{o.Runner}, func() { o.settle.Do(func() { close(o.settled) }) })
}

func (o *optional) Synced() <-chan struct{} { return o.settled }

func (o *optional) failed(ctx context.Context, r *cache.Reflector, err error) {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		cache.DefaultWatchErrorHandler(ctx, r, err)
		return
	}
	o.report.Do(func() { klog.FromContext(ctx).Error(err, o.without) })
	o.settle.Do(func() { close(o.settled) })
}
