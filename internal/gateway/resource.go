package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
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

// A resource watches all objects of one kind.
type resource struct {
	client        rest.Interface
	name          string // the plural in URLs
	example       runtime.Object
	fieldSelector string
	// writers is how many statuses are written at once. Zero is for a kind without.
	writers     int
	ifForbidden forbiddenPolicy

	informer   informer.Runner
	synced     chan struct{}
	markSynced func()
}

// A forbiddenPolicy says what the gateway does without the permission to list a kind.
type forbiddenPolicy int

const (
	// wait is the rule: a table built without the kind would drop routes that exist.
	wait forbiddenPolicy = iota
	skip
	// skipIfAbsent asks discovery, since RBAC also refuses a kind that does not exist.
	skipIfAbsent
)

func (r *resource) init(changes *changes) {
	source := cache.NewListWatchFromClient(r.client, r.name, metav1.NamespaceAll, fields.ParseSelectorOrDie(r.fieldSelector))
	trim := func(obj runtime.Object) graph.Object { return graph.Trim(obj.(graph.Object)) }
	r.informer = informer.New(source, r.example, trim, informer.Options[graph.Object]{Changed: func(change informer.Change[graph.Object]) {
		changes.add(graph.RefOf(cmp.Or(change.New, change.Old)), change.New)
	}})
	r.synced = make(chan struct{})
	r.markSynced = sync.OnceFunc(func() { close(r.synced) })
}

func (r *resource) kind() graph.Kind { return graph.RefOf(r.example.(graph.Object)).Kind }

// Synced is closed once the kind has been read, or has been skipped.
func (r *resource) Synced() <-chan struct{} { return r.synced }

// Run reports changes until ctx ends.
func (r *resource) Run(ctx context.Context) {
	if r.awaitServed(ctx) {
		informer.RunAll(ctx, []informer.Runner{r.informer}, r.markSynced)
	}
}

// awaitServed waits until the kind can be listed. Meanwhile a kind that is skipped counts as synced.
func (r *resource) awaitServed(ctx context.Context) bool {
	log := klog.FromContext(ctx).WithValues("resource", r.name, "version", r.client.APIVersion().String())
	for logged, skipped, absent := false, false, false; ; {
		pause := absentInterval
		switch err := r.client.Get().Resource(r.name).Param("limit", "1").Timeout(requestTimeout).Do(ctx).Error(); {
		case ctx.Err() != nil:
			return false
		case err == nil:
			if skipped {
				log.Info("Watching a kind that was skipped")
			}
			return true
		case absent && apierrors.IsForbidden(err) && !r.isAbsent(ctx):
			log.Error(err, "A kind's CRD seems to be installed now, but the gateway may not list it. Its objects have no effect")
			absent = false
		case skipped:
		case apierrors.IsNotFound(err) && r.reachesAPIServer(ctx), apierrors.IsForbidden(err) && r.ifForbidden != wait && r.isAbsent(ctx):
			log.Info("Skipping a kind whose CRD is not installed")
			skipped, absent = true, true
		case apierrors.IsForbidden(err) && r.ifForbidden == skip:
			log.Error(err, "Skipping a kind that the gateway may not list")
			skipped = true
		default:
			if pause = unreachableInterval; !logged {
				log.Error(err, "Cannot list a kind; no new table is served until that works")
				logged = true
			}
		}
		if skipped {
			r.markSynced()
		}
		if worker.Sleep(ctx, pause) != nil {
			return false
		}
	}
}

// reachesAPIServer tells a kind that does not exist from a load balancer that has
// lost its route, and answers 404 to everything.
func (r *resource) reachesAPIServer(ctx context.Context) bool {
	err := r.client.Get().AbsPath("/version").Timeout(requestTimeout).Do(ctx).Error()
	return err == nil || apierrors.IsForbidden(err)
}

func (r *resource) isAbsent(ctx context.Context) bool {
	if r.client.APIVersion().Group == "" {
		return false
	}
	body, err := r.client.Get().AbsPath("/apis", r.client.APIVersion().String()).Timeout(requestTimeout).DoRaw(ctx)
	var served metav1.APIResourceList
	if err != nil || json.Unmarshal(body, &served) != nil {
		return apierrors.IsNotFound(err)
	}
	return !slices.ContainsFunc(served.APIResources, func(resource metav1.APIResource) bool { return resource.Name == r.name })
}
