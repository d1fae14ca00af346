package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

var (
	errAbsent     = errors.New("does not exist")
	errUnscalable = errors.New("is not a namespaced kind with a scale subresource")
	errMisplaced  = errors.New("is out of this tenant's reach")
)

// Host is the cluster in which the dependents of all tenants run.
type Host struct {
	client dynamic.Interface
	names  metadata.Interface
	apps   appsv1client.AppsV1Interface
	// Scaling down has no rate limit, since it races the grace. Restoring must not queue
	// behind cleaning up.
	restoreLimit, cleanUpLimit flowcontrol.RateLimiter
	scaleDowns, restores       *throttle.Queue
	surge                      *surge
	podPermission              podPermission
	keptDown                   atomic.Int64 // workloads

	discovery *discovery.DiscoveryClient
	watches   *watches
	runs      runLimiter

	mu        sync.Mutex
	resources map[schema.GroupVersionKind]resource
}

// NewHost returns a Host. The rate limit of config applies to everything but
// scaling down.
func NewHost(config *rest.Config) (*Host, error) {
	unlimited := throttle.Exempt(config)
	// Find asks about every kind, the deprecated ones too.
	unlimited.WarningHandlerWithContext = rest.NoWarnings{}

	client, clientErr := dynamic.NewForConfig(unlimited)
	kinds, kindsErr := discovery.NewDiscoveryClientForConfig(unlimited)
	names, namesErr := metadata.NewForConfig(unlimited)
	apps, appsErr := appsv1client.NewForConfig(unlimited)
	watcher, watcherErr := metadata.NewForConfig(throttle.Apart(config))
	if err := errors.Join(clientErr, kindsErr, namesErr, appsErr, watcherErr); err != nil {
		return nil, err
	}
	return &Host{
		client:       client,
		names:        names,
		restoreLimit: throttle.Apart(config).RateLimiter,
		cleanUpLimit: throttle.Apart(config).RateLimiter,
		apps:         apps,
		scaleDowns:   throttle.NewQueue(scaleDownsAtOnce, slowRequest),
		restores:     throttle.NewQueue(restoresAtOnce, slowRequest),
		surge:        newSurge(),
		discovery:    kinds,
		watches:      newWatches(watcher),
		resources:    map[schema.GroupVersionKind]resource{},
	}, nil
}

// Run watches the dependents until ctx ends. Without it, Sets only poll.
func (h *Host) Run(ctx context.Context) { h.watches.run(ctx) }

// resource is what discovery says of a kind.
type resource struct {
	schema.GroupVersionResource
	namespaced, scalable bool
}

func newResource(version schema.GroupVersion, r metav1.APIResource, all []metav1.APIResource) resource {
	return resource{
		GroupVersionResource: version.WithResource(r.Name),
		namespaced:           r.Namespaced,
		scalable:             r.Namespaced && slices.ContainsFunc(all, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/scale" }),
	}
}

// resolve finds the resource of a dependent, and checks that its kind can be one.
func (h *Host) resolve(ctx context.Context, d Dependent) (resource, error) {
	h.mu.Lock()
	r, known := h.resources[d.Kind]
	h.mu.Unlock()
	// An unsuitable kind is discovered again, since its CRD may have changed.
	if known && r.suits(d) == nil {
		return r, nil
	}

	r, err := h.discover(ctx, d.Kind)
	if err != nil {
		return r, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resources[d.Kind] = r
	return r, r.suits(d)
}

func (r resource) suits(d Dependent) error {
	switch clusterScoped := d.Outside != nil && d.Outside.Namespace == ""; {
	case d.Pause == nil && !r.scalable:
		return fmt.Errorf("%s %w", d.Kind.Kind, errUnscalable)
	case r.namespaced && clusterScoped:
		return fmt.Errorf("%w: %s is namespaced, and needs outside.namespace", errMisplaced, d.Kind.Kind)
	case !r.namespaced && !clusterScoped:
		return fmt.Errorf("%w: %s is cluster-scoped, and needs outside.tenantNamespace without outside.namespace", errMisplaced, d.Kind.Kind)
	default:
		return nil
	}
}

// discover asks for one group version, where a RESTMapper would ask for all: an
// aggregated API that hangs must not hold up a Deployment.
func (h *Host) discover(ctx context.Context, kind schema.GroupVersionKind) (resource, error) {
	list, err := h.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return resource{}, fmt.Errorf("API %s %w", kind.GroupVersion(), errAbsent)
	} else if err != nil {
		return resource{}, err
	}
	i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
		return strings.EqualFold(r.Kind, kind.Kind) && !strings.Contains(r.Name, "/")
	})
	if i < 0 {
		return resource{}, fmt.Errorf("kind %s %w in %s", kind.Kind, errAbsent, kind.GroupVersion())
	}
	return newResource(kind.GroupVersion(), list.APIResources[i], list.APIResources), nil
}
