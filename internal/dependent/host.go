package dependent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
)

var (
	errAbsent     = errors.New("does not exist")
	errUnscalable = errors.New("is not a namespaced kind with a scale subresource")
)

// Host is the cluster in which the dependents of all tenants run.
type Host struct {
	client dynamic.Interface
	// Lowering has no rate limit: it is a race, and one tenant's writes must not
	// queue behind another's. Restoring must not queue behind tidying.
	restoring, tidying flowcontrol.RateLimiter

	discovery *discovery.DiscoveryClient
	watches   *watches

	mu        sync.Mutex
	resources map[schema.GroupVersionKind]schema.GroupVersionResource
}

// NewHost returns a Host. The rate limit of config applies to everything but
// lowering.
func NewHost(config *rest.Config) (*Host, error) {
	unlimited := rest.CopyConfig(config)
	unlimited.RateLimiter, unlimited.QPS = nil, -1

	client, clientErr := dynamic.NewForConfig(unlimited)
	kinds, kindsErr := discovery.NewDiscoveryClientForConfig(unlimited)
	names, namesErr := metadata.NewForConfig(config)
	if err := errors.Join(clientErr, kindsErr, namesErr); err != nil {
		return nil, err
	}
	return &Host{
		client:    client,
		restoring: newLimiter(config),
		tidying:   newLimiter(config),
		discovery: kinds,
		watches:   newWatches(names),
		resources: map[schema.GroupVersionKind]schema.GroupVersionResource{},
	}, nil
}

// newLimiter returns nil for no limit.
func newLimiter(config *rest.Config) flowcontrol.RateLimiter {
	if config.RateLimiter != nil || config.QPS <= 0 {
		return config.RateLimiter
	}
	return flowcontrol.NewTokenBucketRateLimiter(config.QPS, config.Burst)
}

// Run watches the dependents until ctx ends. Without it, Sets only poll.
func (h *Host) Run(ctx context.Context) { h.watches.run(ctx) }

// resolve asks for one group version, where a RESTMapper would ask for all: an
// aggregated API that hangs must not hold up a Deployment.
func (h *Host) resolve(ctx context.Context, kind schema.GroupVersionKind) (schema.GroupVersionResource, error) {
	h.mu.Lock()
	resource, ok := h.resources[kind]
	h.mu.Unlock()
	if ok {
		return resource, nil
	}

	list, err := h.discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return resource, fmt.Errorf("API %s %w", kind.GroupVersion(), errAbsent)
	} else if err != nil {
		return resource, err
	}
	i := slices.IndexFunc(list.APIResources, func(r metav1.APIResource) bool {
		return strings.EqualFold(r.Kind, kind.Kind) && !strings.Contains(r.Name, "/")
	})
	if i < 0 {
		return resource, fmt.Errorf("kind %s %w in %s", kind.Kind, errAbsent, kind.GroupVersion())
	}
	found := list.APIResources[i]
	if !found.Namespaced || !slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == found.Name+"/scale" }) {
		return resource, fmt.Errorf("%s %w", kind.Kind, errUnscalable)
	}

	resource = kind.GroupVersion().WithResource(found.Name)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resources[kind] = resource
	return resource, nil
}
