package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// gardenerRecheck is how often a host without Gardener is asked for it again.
const gardenerRecheck = 30 * time.Second

// Listing is all the tenants of one namespace.
type Listing struct {
	Namespace string
	Tenants   []Tenant
	// Existing means that these were found at the start, and did not just
	// appear or wake up.
	Existing bool
}

// Watcher follows the tenants of a host cluster: Gardener's Clusters where
// that kind exists, and Secrets that carry [Label].
type Watcher struct {
	discovery  *discovery.DiscoveryClient
	secretName string
	allowed    Namespaces

	labelled     secretMirrors
	shootSecrets secretMirrors
	clusters     *mirror[*cluster]
	machines     *mirror[*machine]

	ready atomic.Bool

	mu       sync.Mutex // overrides the calls of publish, and guards gardener
	publish  func(Listing)
	gardener bool
}

// NewWatcher returns a Watcher of the allowed namespaces of the host. secretName
// is the name of the kubeconfig Secret in the namespace of each Gardener tenant.
func NewWatcher(host *rest.Config, secretName string, allowed Namespaces) (*Watcher, error) {
	core, err := corev1client.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	custom, err := dynamic.NewForConfig(host)
	if err != nil {
		return nil, err
	}
	d := &Watcher{discovery: discovery.NewDiscoveryClient(core.RESTClient()), secretName: secretName, allowed: allowed}
	// Selectors keep all other Secrets of the host out of this process.
	d.labelled = mirrorSecrets(core, allowed, func(o *metav1.ListOptions) { o.LabelSelector = Label })
	d.shootSecrets = mirrorSecrets(core, allowed, func(o *metav1.ListOptions) {
		o.FieldSelector = fields.OneTermEqualSelector("metadata.name", secretName).String()
	})
	d.clusters = mirrorCustom(custom, clusterResource, readCluster)
	d.machines = mirrorCustom(custom, machineResource, readMachine)
	return d, nil
}

// Ready reports whether the tenants that exist have been published.
func (d *Watcher) Ready() bool { return d.ready.Load() }

// Run calls publish for each namespace whose tenants may have changed, one call
// at a time, until ctx ends. publish must not block.
func (d *Watcher) Run(ctx context.Context, publish func(Listing)) {
	var informers sync.WaitGroup
	defer informers.Wait()
	d.publish = publish
	informers.Go(func() { d.labelled.run(ctx, d.changed) })

	for !d.hasGardener(ctx) {
		if !d.Ready() && d.labelled.wait(ctx) {
			d.publishAll(false)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(gardenerRecheck):
		}
	}
	informers.Go(func() { d.clusters.run(ctx, d.changed) })
	informers.Go(func() { d.shootSecrets.run(ctx, d.changed) })
	informers.Go(func() { d.machines.run(ctx, nil) })
	if d.labelled.wait(ctx) && d.clusters.wait(ctx) && d.shootSecrets.wait(ctx) {
		d.publishAll(true)
	}
}

// servesClusters asks discovery. Trying to list Clusters would not do: without
// the right, a kind that is absent is Forbidden too.
func servesClusters(ctx context.Context, host *discovery.DiscoveryClient) (bool, error) {
	list, err := host.ServerResourcesForGroupVersionWithContext(ctx, clusterResource.GroupVersion().String())
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == clusterResource.Resource }), err
}

// hasGardener asks until the host answers.
func (d *Watcher) hasGardener(ctx context.Context) (found bool) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		attempt, cancel := context.WithTimeout(ctx, gardenerRecheck)
		defer cancel()
		var err error
		if found, err = servesClusters(attempt, d.discovery); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot tell whether the host runs Gardener")
			return false, nil
		}
		return true, nil
	})
	return found
}

func (d *Watcher) publishAll(gardener bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gardener = gardener
	d.ready.Store(true)
	for namespace := range sets.New(d.labelled.namespaces()...).Insert(d.clusters.namespaces()...) {
		d.publish(Listing{Namespace: namespace, Tenants: d.tenants(namespace), Existing: true})
	}
}

func (d *Watcher) changed(namespace string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Ready() {
		d.publish(Listing{Namespace: namespace, Tenants: d.tenants(namespace)})
	}
}

func (d *Watcher) tenants(namespace string) []Tenant {
	if !d.allowed.Has(namespace) {
		return nil
	}
	labelled := d.labelled.in(namespace)
	clusters := d.clusters.in(namespace)
	if !d.gardener || len(clusters) == 0 {
		return fromSecrets(labelled)
	}

	var secret *corev1.Secret
	if found := d.shootSecrets.in(namespace); len(found) > 0 {
		secret = found[0]
	}
	t := clusters[0].tenant(d.secretName, secret, d.backedNodes)
	t.ignore(labelled)
	return []Tenant{t}
}

// ignore notes the labelled Secrets in a Gardener tenant's namespace. A second
// tenant there would scale the Shoot's dependents while it hibernates.
func (t *Tenant) ignore(labelled []*corev1.Secret) {
	for _, s := range labelled {
		t.Ignored = append(t.Ignored, fmt.Errorf("label %s on Secret %s: the namespace belongs to a Gardener Cluster", Label, s.Name))
	}
}

func (d *Watcher) backedNodes(ctx context.Context, namespace string) (map[string]bool, error) {
	if !d.machines.wait(ctx) {
		return nil, errors.New("the host's Machines cannot be listed")
	}
	backed := map[string]bool{}
	for _, m := range d.machines.in(namespace) {
		backed[m.node] = backed[m.node] || !m.doomed
	}
	return backed, nil
}
