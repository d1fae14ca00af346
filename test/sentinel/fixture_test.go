package sentinel

import (
	"context"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
)

// The writers and the agents connect to each other at their pods' addresses.
func TestMain(m *testing.M) { labtest.MainInNamespace(m) }

var (
	nodeOptions  = fleet.Options{Count: 4, Zones: []string{"a", "b"}}
	stockManager = lab.ControllerManagerOptions{Grace: labtest.Grace, MonitorPeriod: time.Second}
)

// A rig is a cluster with the sentinel.
type rig struct {
	*labtest.Rig
	labtest.CLI
	sentinel *sentinellab.Sentinel
}

// newRig also returns the stock controller manager.
func newRig(t *testing.T) (*rig, *labtest.Manager) {
	labtest.NeedNamespace(t)
	t.Parallel()
	r := labtest.Start(t, lab.ClusterOptions{Scheduler: true})
	manager := r.StartManager(stockManager)
	r.StartNodes(r.Cluster, nodeOptions)
	return install(r), manager
}

// install puts the sentinel on the tenant's nodes.
func install(r *labtest.Rig) *rig {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), labtest.Patience)
	defer cancel()
	s, err := sentinellab.Install(ctx, r.Tenant, r.Fleet, sentinellab.Options{Grace: labtest.Grace})
	r.Must(err)
	return &rig{r, labtest.CLI{Test: r.T, Kubeconfig: r.Tenant.KubeconfigPath()}, s}
}

// doctor runs it once.
func (r *rig) doctor(args string, code int, patterns ...string) {
	r.Helper()
	r.Now(r.Says("doctor "+args, code, patterns...))
}
