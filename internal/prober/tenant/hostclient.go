package tenant

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// HostClient reads the same tenants as a [Watcher], but on demand, and writes
// their overrides. It is for commands, which want an error where a daemon retries.
// Its tenants cannot take a census.
type HostClient struct {
	discovery *discovery.DiscoveryClient
	core      corev1client.CoreV1Interface
	clusters  dynamic.ResourceInterface
}

// NewHostClient returns a HostClient of the host. It makes no request.
func NewHostClient(host *rest.Config) (*HostClient, error) {
	core, coreErr := corev1client.NewForConfig(host)
	custom, customErr := dynamic.NewForConfig(host)
	if err := errors.Join(coreErr, customErr); err != nil {
		return nil, err
	}
	return &HostClient{discovery: discovery.NewDiscoveryClient(core.RESTClient()), core: core, clusters: custom.Resource(clusterResource)}, nil
}

// Source is what a Watcher lists and watches.
type Source struct {
	Resource schema.GroupResource
	// Namespace is empty for all.
	Namespace string
}

// Sources returns those of a Watcher of this host with the allowed namespaces.
func (r *HostClient) Sources(ctx context.Context, allowed Namespaces) (sources []Source, err error) {
	for _, namespace := range allowed.Listed() {
		sources = append(sources, Source{corev1.Resource("secrets"), namespace})
	}
	gardener, err := servesClusters(ctx, r.discovery)
	if gardener {
		sources = append(sources, Source{Resource: clusterResource.GroupResource()}, Source{Resource: machineResource.GroupResource()})
	}
	return sources, err
}

// List returns the tenants of a namespace, or of all if that is empty, in order.
// Gardener's have no kubeconfig unless secretName is given.
func (r *HostClient) List(ctx context.Context, namespace, secretName string) ([]Tenant, error) {
	clusters, err := r.listClusters(ctx, namespace)
	if err != nil {
		return nil, err
	}
	labelled, err := r.listSecrets(ctx, namespace, metav1.ListOptions{LabelSelector: Label})
	if err != nil {
		return nil, err
	}
	var named map[string][]*corev1.Secret
	if len(clusters) > 0 && secretName != "" {
		if named, err = r.listSecrets(ctx, namespace, withName(secretName)); err != nil {
			return nil, err
		}
	}

	var tenants []Tenant
	for _, c := range clusters {
		var secret *corev1.Secret
		if found := named[c.Name]; len(found) > 0 {
			secret = found[0]
		}
		t := c.tenant(secretName, secret, nil)
		t.ignore(labelled[c.Name])
		delete(labelled, c.Name)
		tenants = append(tenants, t)
	}
	for _, secrets := range labelled {
		tenants = append(tenants, fromSecrets(secrets)...)
	}
	slices.SortFunc(tenants, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return tenants, nil
}

func withName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}
}

func (r *HostClient) listClusters(ctx context.Context, namespace string) (clusters []*cluster, err error) {
	if gardener, err := servesClusters(ctx, r.discovery); !gardener {
		return nil, err
	}
	var options metav1.ListOptions
	if namespace != "" {
		options = withName(namespace)
	}
	// Each Cluster embeds a whole cloud profile, so few are in memory at a time.
	pages := pager.New(func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
		return r.clusters.List(ctx, o)
	})
	pages.PageSize, pages.PageBufferSize = 100, 1
	err = pages.EachListItem(ctx, options, func(o runtime.Object) error {
		clusters = append(clusters, readCluster(o.(*unstructured.Unstructured)))
		return nil
	})
	return clusters, err
}

// listSecrets groups them by namespace.
func (r *HostClient) listSecrets(ctx context.Context, namespace string, options metav1.ListOptions) (map[string][]*corev1.Secret, error) {
	list, err := r.core.Secrets(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	secrets := map[string][]*corev1.Secret{}
	for i, s := range list.Items {
		secrets[s.Namespace] = append(secrets[s.Namespace], &list.Items[i])
	}
	return secrets, nil
}

// Refresh reads a tenant again. One that has gone is a NotFound error.
func (r *HostClient) Refresh(ctx context.Context, t Tenant) (Tenant, error) {
	if t.Gardener() {
		return asShoot(r.clusters.Get(ctx, t.Name, metav1.GetOptions{}))
	}
	return asEnrolled(r.core.Secrets(t.Namespace).Get(ctx, t.Secret.Name, metav1.GetOptions{}))
}

// SetOverrides replaces a tenant's overrides, and returns the tenant as it then is. With
// dryRun the host checks the write, and stores nothing.
func (r *HostClient) SetOverrides(ctx context.Context, t Tenant, overrides hold.Overrides, dryRun bool) (Tenant, error) {
	patch, err := overridesPatch(overrides)
	if err != nil {
		return t, err
	}
	options := metav1.PatchOptions{FieldManager: "holdfast-orders"} // of its own, so that its stamp dates the order
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if t.Gardener() {
		t, err = asShoot(r.clusters.Patch(ctx, t.Name, types.MergePatchType, patch, options))
	} else {
		t, err = asEnrolled(r.core.Secrets(t.Namespace).Patch(ctx, t.Secret.Name, types.MergePatchType, patch, options))
	}
	if err != nil {
		return t, fmt.Errorf("cannot store the order: %w", err)
	}
	return t, nil
}

func overridesPatch(overrides hold.Overrides) ([]byte, error) {
	value := func(t time.Time) *string {
		if t.IsZero() {
			return nil // removes the annotation
		}
		return new(t.UTC().Format(time.RFC3339))
	}
	return json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {
		HoldUntilAnnotation:  value(overrides.HoldUntil),
		ReleasedAtAnnotation: value(overrides.ReleasedAt),
	}}})
}

func asShoot(u *unstructured.Unstructured, err error) (Tenant, error) {
	if err != nil {
		return Tenant{}, err
	}
	return readCluster(u).tenant("", nil, nil), nil
}

func asEnrolled(secret *corev1.Secret, err error) (Tenant, error) {
	if err != nil {
		return Tenant{}, err
	}
	return fromSecret(secret), nil
}
