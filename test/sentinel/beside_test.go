package sentinel

import (
	"context"
	"fmt"
	"math"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
)

func (r *rig) standsDown(want float64) labtest.Check {
	return func(ctx context.Context) error {
		leader, err := r.sentinel.Leader(ctx)
		if err != nil {
			return err
		}
		got, err := leader.Metrics(ctx).Value(`holdfast_sentinel_standing_down{reason="controller_manager"}`)
		return labtest.Expect(err, got == want, "standing_down is %v, want %v", got, want)
	}
}

func TestBesideTheControllerManager(t *testing.T) {
	r, stock := newRig(t)
	replace := func(old *labtest.Manager, component lab.Component) *labtest.Manager {
		old.Kill()
		opts := stockManager
		opts.Component = component
		return r.StartManager(opts)
	}

	holdfast := replace(stock, lab.HoldfastControllerManager)
	r.Eventually("the sentinel to stand down, and say so", r.standsDown(1),
		r.HasEvent(sentinellab.Namespace, "reason=SentinelStandingDown", "controller manager"))
	r.Eventually("doctor to say so", r.Says("doctor", 3, "^warning +parameter .*stands down", "!^error"))

	replace(holdfast, lab.ControllerManager)
	r.Eventually("the sentinel to hold again", r.standsDown(0), r.sentinel.CheckAtRest,
		r.HasEvent(sentinellab.Namespace, "reason=SentinelHolding", "no longer leads"))
}

func TestBesideTheProber(t *testing.T) {
	labtest.NeedNamespace(t)
	t.Parallel()
	const name = "tenant"
	base := labtest.StartHost(t, host.StartLight)
	tenant := labtest.StartCluster(t, base.Cluster.Lab(), name, lab.ClusterOptions{Scheduler: true})
	manager := stockManager
	// Without an election to wait for, its controllers work for most of a short run.
	manager.AsKubeadm, manager.Args = true, []string{"--leader-elect=false"}
	base.Must(base.Host.Deploy(t.Context(), host.ControlPlane{Namespace: name, Tenant: tenant, ControllerManager: manager}))
	base.StartNodes(tenant, nodeOptions)
	r := install(base)
	service := r.Serve()
	r.Must(r.Host.Enrol(t.Context(), name, name, r.ProbeCredentials().Kubeconfig()))
	config := labtest.WriteFile(t, fmt.Appendf(host.ProberConfig(labtest.Grace), "partialHoldTimeout: %v\n", labtest.Grace))
	prober := r.StartReplica("prober", r.Cluster.Admin, "--config-file", config)
	healthy := prober.Shows(1, "tenant_state", "state=healthy")
	r.Eventually("the prober to see the tenant", healthy)

	unharmed := labtest.All(r.NotReady(0), labtest.Endpoints(service, nodeOptions.Count))
	until := func(what string, checks ...labtest.Check) {
		t.Helper()
		r.Eventually(what, func(ctx context.Context) error {
			r.Now(unharmed)
			return labtest.All(checks...)(ctx)
		})
	}
	r.CutAll()
	until("the prober's hold", r.ScaledTo(name, 0))
	until("the end of a short run", prober.ShowsBetween(1, math.Inf(1), "tenant_short_runs_total"), prober.Shows(0, "tenant_short_run"))
	r.HealAll()
	until("both holds to end", healthy, r.ScaledTo(name, 1), r.sentinel.CheckAtRest)
}
