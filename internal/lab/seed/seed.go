// Package seed makes a host look like a Gardener seed to a prober: the kinds that
// it reads, the permissions that it has and the config that it is given.
package seed

import (
	"context"
	_ "embed" // for the manifests
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// Names that Gardener fixes.
const (
	// Namespace is where the prober runs.
	Namespace = "garden"
	// ElectionLease is the prober's, in Namespace.
	ElectionLease = "dwd-prober-leader-election"
	// SecretName is that of each shoot's kubeconfig.
	SecretName = "shoot-access-dependency-watchdog-probe"
)

// Gardener's kinds.
var (
	Clusters = schema.GroupVersionResource{Group: "extensions.gardener.cloud", Version: "v1alpha1", Resource: "clusters"}
	Machines = schema.GroupVersionResource{Group: "machine.sapcloud.io", Version: "v1alpha1", Resource: "machines"}
)

// ProberConfig has the settings that Gardener gives its prober.
//
//go:embed prober-config.yaml
var ProberConfig string

//go:embed crds.yaml
var crds []byte

// A Seed is a host with Gardener's kinds. Its methods may be called concurrently.
type Seed struct {
	*host.Host
	// Prober has the permissions that Gardener gives its prober, and no others.
	Prober lab.Credentials
	// Dynamic acts as the host's admin.
	Dynamic dynamic.Interface
}

// Install turns a host into a seed.
func Install(ctx context.Context, h *host.Host) (s *Seed, err error) {
	s = &Seed{Host: h}
	if s.Dynamic, err = dynamic.NewForConfig(h.Config()); err != nil {
		return nil, err
	}
	if err := h.Apply(ctx, crds); err != nil {
		return nil, fmt.Errorf("install Gardener's kinds: %w", err)
	}
	if s.Prober, err = h.ServiceAccount(ctx, Namespace, "dependency-watchdog-prober", proberGrants()...); err != nil {
		return nil, err
	}
	return s, nil
}

func proberGrants() []lab.Grant {
	election := lab.Rule("coordination.k8s.io", "leases", "get", "watch", "update")
	election.ResourceNames = []string{ElectionLease}
	return []lab.Grant{
		{Rules: ProberRules()},
		{Namespace: Namespace, Rules: []rbacv1.PolicyRule{
			lab.Rule("coordination.k8s.io", "leases", "create"),
			election,
			lab.Rule("", "events", "create", "get", "update", "patch"),
		}},
	}
}

// ProberRules returns what Gardener lets its prober do in all namespaces.
func ProberRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		lab.Rule(Clusters.Group, Clusters.Resource, "get", "list", "watch"),
		lab.Rule(Machines.Group, Machines.Resource, "get", "list", "watch"),
		lab.Rule("", "namespaces", "get", "list", "watch"),
		lab.Rule("", "secrets", "get", "list", "watch"),
		lab.Rule("apps", "deployments", "get", "list", "watch", "update", "patch"),
		lab.Rule("apps", "deployments/scale", "get", "list", "watch", "update", "patch"),
	}
}
