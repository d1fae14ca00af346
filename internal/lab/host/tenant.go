package host

import (
	"context"
	_ "embed" // for the config
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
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
	Nodes *fleet.Fleet

	host *Host
}

// StartTenant starts a cluster with a scheduler and nodes, and deploys its control plane.
func (h *Host) StartTenant(ctx context.Context, name string, manager lab.ControllerManagerOptions, nodes fleet.Options) (t *Tenant, err error) {
	t = &Tenant{host: h}
	if t.Cluster, err = h.Lab().StartCluster(ctx, name, lab.ClusterOptions{Scheduler: true}); err != nil {
		return nil, err
	}
	if t.Nodes, err = fleet.Start(ctx, t.Cluster, nodes); err != nil {
		return nil, err
	}
	if err := h.Deploy(ctx, ControlPlane{Namespace: name, Tenant: t.Cluster, ControllerManager: manager}); err != nil {
		return nil, err
	}
	return t, nil
}

// Enrol makes the tenant known to the prober, with ProbeCredentials.
func (t *Tenant) Enrol(ctx context.Context) error {
	creds, err := ProbeCredentials(ctx, t.Cluster)
	if err != nil {
		return err
	}
	return t.host.Enrol(ctx, t.Name, t.Name, creds.Kubeconfig())
}
