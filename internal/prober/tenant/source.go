package tenant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// A source is one way in which a host enrols tenants. To support a new kind of host,
// implement it in a file source_NAME.go, give it a sourceID, and add it to newSources.
// The prober and the commands then both find its tenants.
type source interface {
	// Stringer names what the host must run for served to be true.
	fmt.Stringer
	served(context.Context) (bool, error)
	// resources returns what watch needs permission to list and watch.
	resources(allowed Namespaces) []Resource
	// watch returns a cache that calls changed with the namespace of each change.
	watch(allowed Namespaces, secretName string, changed func(namespace string)) sourceCache
	// list returns a tenant for each enrolling object of a namespace, or of all if that is empty.
	list(ctx context.Context, namespace, secretName string) ([]Tenant, error)
	// get and patch act on the object that enrols t. The patch is a JSON merge patch.
	get(ctx context.Context, t Tenant) (Tenant, error)
	patch(ctx context.Context, t Tenant, patch []byte, options metav1.PatchOptions) (Tenant, error)
}

// A sourceCache is the informers of one source.
type sourceCache interface {
	run(context.Context)
	// waitForSync returns false if ctx ends first.
	waitForSync(context.Context) bool
	namespaces() []string
	// tenants is the cached form of [source.list], for one namespace.
	tenants(namespace string) []Tenant
}

// A sourceID is an index into the result of newSources.
type sourceID int

const (
	secretSourceID sourceID = iota
	gardenerSourceID
)

func newSources(host *rest.Config) ([]source, error) {
	core, coreErr := corev1client.NewForConfig(host)
	custom, customErr := dynamic.NewForConfig(host)
	if err := errors.Join(coreErr, customErr); err != nil {
		return nil, err
	}
	return []source{
		secretSourceID:   secretSource{core},
		gardenerSourceID: gardenerSource{core, custom, discovery.NewDiscoveryClient(core.RESTClient())},
	}, nil
}

// A Resource is one that a [Watcher] lists and watches.
type Resource struct {
	schema.GroupResource
	// Namespace is empty for all.
	Namespace string
}

// resolveConflicts reduces what the sources have found in one namespace to its tenants.
//
// A Gardener tenant has the namespace to itself: a second tenant would scale the Shoot's
// dependents while it hibernates. Of several Secrets for one tenant the oldest wins, so that
// a new one cannot displace what works.
func resolveConflicts(found []Tenant) (tenants []Tenant) {
	slices.SortFunc(found, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(b.source, a.source), a.created.Compare(b.created), cmp.Compare(a.Secret.Name, b.Secret.Name))
	})
	for _, t := range found {
		switch i := slices.IndexFunc(tenants, func(o Tenant) bool { return o.Gardener() || o.Name == t.Name }); {
		case i < 0:
			tenants = append(tenants, t)
		case tenants[i].Gardener():
			tenants[i].ignoref("label %s on Secret %s: the namespace belongs to a Gardener Cluster", Label, t.Secret.Name)
		default:
			tenants[i].ignoref("secret %s: the older Secret %s already enrols this tenant", t.Secret.Name, tenants[i].Secret.Name)
		}
	}
	return tenants
}
