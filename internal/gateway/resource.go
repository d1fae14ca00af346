package gateway

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

const (
	// absentInterval is how often the gateway looks for a CRD that was missing.
	absentInterval = 5 * time.Second
	// unreachableInterval is how soon it asks again if it got no answer.
	unreachableInterval = 2 * time.Second
	requestTimeout      = 30 * time.Second
)

// object is a pointer to a Kubernetes object.
type object interface {
	comparable
	metav1.Object
	runtime.Object
}

// A resource is the gateway's copy of all objects of one kind.
type resource[T object] struct {
	client rest.Interface
	name   string // the plural in URLs

	// selector, if set, leaves objects on the server.
	selector fields.Selector
	// trim, if set, drops from an object what no build reads.
	trim func(T)
	// subject names what a change of an object affects. Nil means everything.
	subject func(T) graph.Ref
	// sameInput, if set, recognizes an update that needs no build, such as the echo
	// of a status that the gateway wrote.
	sameInput func(old, updated T) bool

	informer cache.SharedInformer
	absent   atomic.Bool
}

// connect must be called first. Updates that need no build go to touched, and all
// else to changes.
func (r *resource[T]) connect(changes *changes, touched signal) error {
	selector := r.selector
	if selector == nil {
		selector = fields.Everything()
	}
	var example T
	r.informer = cache.NewSharedInformer(cache.NewListWatchFromClient(r.client, r.name, metav1.NamespaceAll, selector), example, 0)
	if err := r.informer.SetTransform(r.transform); err != nil {
		return err
	}
	changed := func(obj any) {
		// A deletion that was missed comes wrapped, with what may be an old state.
		if typed, ok := obj.(T); ok && r.subject != nil {
			changes.add(r.subject(typed))
		} else {
			changes.add(everything)
		}
	}
	_, err := r.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		DeleteFunc: changed,
		UpdateFunc: func(old, updated any) {
			if r.sameInput != nil && r.sameInput(old.(T), updated.(T)) {
				touched.send()
				return
			}
			changed(old)
			changed(updated)
		},
	})
	return err
}

func (r *resource[T]) transform(obj any) (any, error) {
	if typed, ok := obj.(T); ok {
		typed.SetManagedFields(nil)
		if r.trim != nil {
			r.trim(typed)
		}
	}
	return obj, nil
}

// watch keeps the copy current until ctx ends. While the API server is away, the
// copy stays as it was.
func (r *resource[T]) watch(ctx context.Context) {
	if r.awaitServed(ctx) {
		r.informer.RunWithContext(ctx)
	}
}

// awaitServed goes on only without a kind that does not exist. To go on without
// one that it may not read would drop routes or policies that are there.
func (r *resource[T]) awaitServed(ctx context.Context) bool {
	log := klog.FromContext(ctx).WithValues("resource", r.name, "version", r.client.APIVersion().String())
	for complained := false; ; {
		wait := absentInterval
		switch err := r.client.Get().Resource(r.name).Param("limit", "1").Timeout(requestTimeout).Do(ctx).Error(); {
		case ctx.Err() != nil:
			return false
		case err == nil:
			if r.absent.Load() {
				log.Info("Watching a kind whose CRD has been installed")
			}
			return true
		case apierrors.IsNotFound(err) && (r.absent.Load() || r.reachesAPIServer(ctx)):
			if !r.absent.Swap(true) {
				log.Info("Skipping a kind whose CRD is not installed")
			}
		case !r.absent.Load():
			if wait = unreachableInterval; !complained {
				log.Error(err, "Cannot list a kind; serving nothing until that works")
				complained = true
			}
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(wait):
		}
	}
}

// reachesAPIServer tells a kind that does not exist from a load balancer that has
// lost its route, and answers 404 to everything.
func (r *resource[T]) reachesAPIServer(ctx context.Context) bool {
	err := r.client.Get().AbsPath("/version").Timeout(requestTimeout).Do(ctx).Error()
	return err == nil || apierrors.IsForbidden(err)
}

func (r *resource[T]) synced() bool { return r.absent.Load() || r.informer.HasSynced() }

func (r *resource[T]) list() []T {
	stored := r.informer.GetStore().List()
	objects := make([]T, len(stored))
	for i, obj := range stored {
		objects[i] = obj.(T)
	}
	return objects
}

func (r *resource[T]) get(name cache.ObjectName) (obj T, found bool) {
	stored, _, _ := r.informer.GetStore().GetByKey(name.String()) // A store in memory cannot fail.
	obj, found = stored.(T)
	return obj, found
}

// updateStatus fails with a conflict if the copy was behind.
func (r *resource[T]) updateStatus(ctx context.Context, obj T) error {
	return r.client.Put().NamespaceIfScoped(obj.GetNamespace(), obj.GetNamespace() != "").
		Resource(r.name).Name(obj.GetName()).SubResource("status").Body(obj).Timeout(requestTimeout).Do(ctx).Error()
}
