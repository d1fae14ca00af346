package tenant

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// A HostClient reads the same tenants as a [Watcher], but on demand, and writes their
// overrides. It is for commands, which want an error where a daemon retries. Its tenants
// cannot be passed to [Client.ListNodes].
type HostClient struct{ sources []source }

// NewHostClient makes no request.
func NewHostClient(host *rest.Config) (*HostClient, error) {
	sources, err := newSources(host)
	return &HostClient{sources}, err
}

// WatchedResources returns what a Watcher of this host and these namespaces lists and watches.
func (c *HostClient) WatchedResources(ctx context.Context, allowed Namespaces) (resources []Resource, err error) {
	for _, s := range c.sources {
		if served, err := s.served(ctx); err != nil {
			return nil, err
		} else if served {
			resources = append(resources, s.resources(allowed)...)
		}
	}
	return resources, nil
}

// List returns the tenants of a namespace, or of all if that is empty, in order.
// Gardener's have no kubeconfig unless secretName is given.
func (c *HostClient) List(ctx context.Context, namespace, secretName string) (tenants []Tenant, err error) {
	byNamespace := map[string][]Tenant{}
	for _, s := range slices.Backward(c.sources) {
		var found []Tenant
		served, err := s.served(ctx)
		if served {
			found, err = s.list(ctx, namespace, secretName)
		}
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			byNamespace[t.Namespace] = append(byNamespace[t.Namespace], t)
		}
	}
	for _, found := range byNamespace {
		tenants = append(tenants, resolveConflicts(found)...)
	}
	slices.SortFunc(tenants, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return tenants, nil
}

// Refresh reads a tenant again. One that has gone is a NotFound error.
func (c *HostClient) Refresh(ctx context.Context, t Tenant) (Tenant, error) {
	return c.sources[t.source].get(ctx, t)
}

// SetOverrides replaces a tenant's overrides, and returns the tenant as it then is. With
// dryRun the host checks the write, and stores nothing.
func (c *HostClient) SetOverrides(ctx context.Context, t Tenant, overrides hold.Overrides, dryRun bool) (Tenant, error) {
	patch, err := overridesPatch(overrides)
	if err != nil {
		return t, err
	}
	// A field manager of its own, so that its entry in managedFields dates the override.
	options := metav1.PatchOptions{FieldManager: "holdfast-orders"}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if t, err = c.sources[t.source].patch(ctx, t, patch, options); err != nil {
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
