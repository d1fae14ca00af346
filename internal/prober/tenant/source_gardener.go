package tenant

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// gardenerSource finds a tenant for each Cluster of a Gardener seed.
type gardenerSource struct {
	core      corev1client.CoreV1Interface
	custom    dynamic.Interface
	discovery *discovery.DiscoveryClient
}

func (gardenerSource) String() string { return "Gardener" }

// served asks discovery. Trying to list Clusters would not do: without RBAC permission,
// a kind that is absent is Forbidden too.
func (s gardenerSource) served(ctx context.Context) (bool, error) {
	list, err := s.discovery.ServerResourcesForGroupVersionWithContext(ctx, clusterResource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == clusterResource.Resource }), err
}

// resources leaves out the Secrets, which [secretSource] has.
func (gardenerSource) resources(Namespaces) []Resource {
	return []Resource{{GroupResource: clusterResource.GroupResource()}, {GroupResource: machineResource.GroupResource()}}
}

func (s gardenerSource) list(ctx context.Context, namespace, secretName string) (tenants []Tenant, err error) {
	var options metav1.ListOptions
	if namespace != "" {
		options.FieldSelector = named(namespace)
	}
	// Each Cluster embeds a whole cloud profile, so few are in memory at a time.
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return s.custom.Resource(clusterResource).List(ctx, o)
	})
	pages.PageSize, pages.PageBufferSize = 100, 1
	var clusters []*cluster
	err = pages.EachListItem(ctx, options, func(o runtime.Object) error {
		clusters = append(clusters, readCluster(o.(*unstructured.Unstructured)))
		return nil
	})
	if err != nil {
		return nil, err
	}

	secrets := map[string]*corev1.Secret{} // by namespace
	if len(clusters) > 0 && secretName != "" {
		list, err := s.core.Secrets(namespace).List(ctx, metav1.ListOptions{FieldSelector: named(secretName)})
		if err != nil {
			return nil, err
		}
		for _, secret := range list.Items {
			secrets[secret.Namespace] = &secret
		}
	}
	for _, c := range clusters {
		tenants = append(tenants, c.tenant(secretName, secrets[c.Name], nil))
	}
	return tenants, nil
}

func named(name string) string {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
}

func (s gardenerSource) get(ctx context.Context, t Tenant) (Tenant, error) {
	return clusterResult(s.custom.Resource(clusterResource).Get(ctx, t.Name, metav1.GetOptions{}))
}

func (s gardenerSource) patch(ctx context.Context, t Tenant, patch []byte, options metav1.PatchOptions) (Tenant, error) {
	return clusterResult(s.custom.Resource(clusterResource).Patch(ctx, t.Name, types.MergePatchType, patch, options))
}

func clusterResult(u *unstructured.Unstructured, err error) (Tenant, error) {
	if err != nil {
		return Tenant{}, err
	}
	return readCluster(u).tenant("", nil, nil), nil
}

type gardenerCache struct {
	secretName string
	secrets    secretCache
	clusters   *informer.Informer[*cluster]
	machines   *informer.Informer[*machine]
}

func (s gardenerSource) watch(allowed Namespaces, secretName string, changed func(string)) sourceCache {
	return gardenerCache{
		secretName: secretName,
		secrets:    newSecretCache(s.core, allowed, "", named(secretName), changed),
		clusters: informer.New(informer.Source(s.custom.Resource(clusterResource), "", ""), &unstructured.Unstructured{}, readCluster, informer.Options[*cluster]{
			Index:   (*cluster).GetName,
			Changed: func(c informer.Change[*cluster]) { changed(cmp.Or(c.New, c.Old).Name) },
		}),
		machines: informer.New(informer.Source(s.custom.Resource(machineResource), "", ""), &unstructured.Unstructured{}, readMachine,
			informer.Options[*machine]{Index: (*machine).GetNamespace}),
	}
}

func (c gardenerCache) run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { c.secrets.run(ctx) })
	informer.RunAll(ctx, []informer.Runner{c.clusters, c.machines}, nil)
	wg.Wait()
}

// waitForSync leaves out the Machines: only a list of nodes needs them.
func (c gardenerCache) waitForSync(ctx context.Context) bool {
	return await(ctx, c.clusters.Synced(), nil) && c.secrets.waitForSync(ctx)
}

func (c gardenerCache) namespaces() []string { return c.clusters.IndexKeys() }

func (c gardenerCache) tenants(namespace string) []Tenant {
	cluster, found := c.clusters.Get(cache.ObjectName{Name: namespace})
	if !found {
		return nil
	}
	return []Tenant{cluster.tenant(c.secretName, cmp.Or(c.secrets.in(namespace)...), c.backedNodes)}
}

// backedNodes is a [machineLister].
func (c gardenerCache) backedNodes(ctx context.Context, namespace string) (map[string]bool, error) {
	if !await(ctx, c.machines.Synced(), nil) {
		return nil, errors.New("the host's Machines cannot be listed")
	}
	backed := map[string]bool{}
	for _, m := range c.machines.ByIndex(namespace) {
		backed[m.node] = backed[m.node] || !m.ending
	}
	return backed, nil
}
