package host

import (
	"context"
	_ "embed" // for the config
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

//go:embed prober-config.yaml
var proberConfig string

// ProberConfig returns a prober's config for control planes without a prefix. It
// has Gardener's levels, but no delays, and the default probe interval.
func ProberConfig(grace time.Duration) []byte { return fmt.Appendf(nil, proberConfig, grace) }

// A Tenant is a whole cluster whose controller manager runs in the host, in the
// namespace of the cluster's name.
type Tenant struct {
	*lab.Cluster
	Nodes lab.Nodes

	host *Host
}

// StartTenant starts a cluster with a scheduler, deploys its control plane, and adds nodes.
func (h *Host) StartTenant(ctx context.Context, name string, manager lab.ControllerManagerOptions, kind lab.NodeKind, nodes lab.NodeOptions) (t *Tenant, err error) {
	t = &Tenant{host: h}
	if t.Cluster, err = h.Lab().StartCluster(ctx, name, lab.ClusterOptions{Scheduler: true}); err != nil {
		return nil, err
	}
	if err := h.Deploy(ctx, ControlPlane{Namespace: name, Tenant: t.Cluster, ControllerManager: manager}); err != nil {
		return nil, err
	}
	t.Nodes, err = kind(ctx, t.Cluster, nodes)
	return t, err
}

// Enrol makes the tenant known to the prober, with ProbeCredentials.
func (t *Tenant) Enrol(ctx context.Context) error {
	creds, err := ProbeCredentials(ctx, t.Cluster)
	if err != nil {
		return err
	}
	return t.host.Enrol(ctx, t.Name, t.Name, creds.Kubeconfig())
}
