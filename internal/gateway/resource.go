package gateway

import (
	"cmp"
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// absentInterval is how often the gateway checks for a CRD that was missing.
	absentInterval = 5 * time.Second
	// unreachableInterval is how soon it asks again if it got no answer.
	unreachableInterval = 2 * time.Second
	requestTimeout      = 30 * time.Second
)

// A resource caches all objects of one kind.
type resource[T informer.Object] struct {
	client rest.Interface
	name   string // the plural in URLs
	into   *[]T   // its field of cluster.listed

	fieldSelector string
	// trim, if set, drops from an object what no build reads.
	trim func(T)
	// affects names what a change of an object affects. Nil means everything.
	affects func(T) graph.Ref
	// sameInput, if set, recognizes an update that needs no build, such as a status that
	// the gateway wrote itself.
	sameInput func(old, updated T) bool
	// status, if set, is the kind's method of [graph.Statuses].
	status func(graph.Statuses, T) T
	// writers is how many statuses are written at once. Zero means one.
	writers int

	informer   *informer.Informer[T]
	synced     chan struct{}
	markSynced func()
}

func (r *resource[T]) init(c *cluster) {
	var none T
	source := cache.NewListWatchFromClient(r.client, r.name, metav1.NamespaceAll, fields.ParseSelectorOrDie(r.fieldSelector))
	r.informer = informer.New(source, none, r.trimmed, informer.Options[T]{Changed: func(change informer.Change[T]) {
		switch {
		case r.sameInput != nil && change.Old != none && change.New != none && r.sameInput(change.Old, change.New):
			c.statusStale.Send()
		case r.affects == nil || change.Missed:
			c.changes.add(everything)
		default:
			c.changes.add(r.affects(cmp.Or(change.Old, change.New)))
			c.changes.add(r.affects(cmp.Or(change.New, change.Old)))
		}
	}})
	r.synced = make(chan struct{})
	r.markSynced = sync.OnceFunc(func() { close(r.synced) })
}

func (r *resource[T]) trimmed(obj T) T {
	obj.SetManagedFields(nil)
	if r.trim != nil {
		r.trim(obj)
	}
	return obj
}

func (r *resource[T]) list() { *r.into = r.informer.List() }

// Synced is closed once the kind has been read, or its CRD has been found missing.
func (r *resource[T]) Synced() <-chan struct{} { return r.synced }

// Run keeps the cache current until ctx ends.
func (r *resource[T]) Run(ctx context.Context) {
	if r.awaitServed(ctx) {
		informer.RunAll(ctx, []informer.Runner{r.informer}, r.markSynced)
	}
}

// awaitServed waits until the kind can be listed. Meanwhile a kind without a CRD counts as
// synced. A forbidden one does not: a table built without it would drop routes that exist.
func (r *resource[T]) awaitServed(ctx context.Context) bool {
	log := klog.FromContext(ctx).WithValues("resource", r.name, "version", r.client.APIVersion().String())
	for logged, absent := false, false; ; {
		wait := absentInterval
		switch err := r.client.Get().Resource(r.name).Param("limit", "1").Timeout(requestTimeout).Do(ctx).Error(); {
		case ctx.Err() != nil:
			return false
		case err == nil:
			if absent {
				log.Info("Watching a kind whose CRD has been installed")
			}
			return true
		case apierrors.IsNotFound(err) && (absent || r.reachesAPIServer(ctx)):
			if !absent {
				log.Info("Skipping a kind whose CRD is not installed")
				absent = true
				r.markSynced()
			}
		case !absent:
			if wait = unreachableInterval; !logged {
				log.Error(err, "Cannot list a kind; serving nothing until that works")
				logged = true
			}
		}
		if worker.Sleep(ctx, wait) != nil {
			return false
		}
	}
}

// reachesAPIServer tells a kind that does not exist from a load balancer that has
// lost its route, and answers 404 to everything.
func (r *resource[T]) reachesAPIServer(ctx context.Context) bool {
	err := r.client.Get().AbsPath("/version").Timeout(requestTimeout).Do(ctx).Error()
	return err == nil || apierrors.IsForbidden(err)
}
