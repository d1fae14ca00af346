package player

import (
	"context"
	"fmt"
	"slices"
	"syscall"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// LargeCluster is the number of workers from which a scenario needs the machine to itself.
const LargeCluster = 200

func (c *Cluster) startControlPlane(ctx context.Context) (err error) {
	toleration := int(c.opts.Timings.Partial.Seconds())
	c.tenant, err = c.lab.StartCluster(ctx, tenantName, lab.ClusterOptions{Scheduler: true, APIServerBinary: c.opts.Binaries.APIServer, APIServerArgs: []string{
		fmt.Sprint("--default-unreachable-toleration-seconds=", toleration),
		fmt.Sprint("--default-not-ready-toleration-seconds=", toleration),
	}})
	if err != nil {
		return err
	}
	server, err := c.tenant.Client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	c.version = server.Major + "." + server.Minor
	switch {
	case c.opts.Setup == outage.Prober:
		manager := c.timedManager()
		// A real one loses its election Lease with its API server, and restarts. Elsewhere
		// it stands for no election, whose 15 s would be most of the lab's grace period.
		manager.AsKubeadm = c.uses(outage.StopAPIServer, outage.StopEtcd)
		c.prober, err = startHost(ctx, c.tenant, manager)
	case c.needsBuilder():
		err = c.startManager(ctx, lab.ControllerManagerOptions{Name: "builder", Binary: c.opts.Binaries.ControllerManager, Args: []string{"--kube-api-qps=500", "--kube-api-burst=500"}})
	default:
		err = c.startManager(ctx, c.setupsManager())
	}
	if c.opts.Serving != nil {
		c.opts.Serving()
	}
	return err
}

// needsBuilder reports whether another controller manager builds the cluster before the setup's
// starts. At the default rate limit, a large one would take minutes. And a simulated kubelet's
// first renewal comes at a random time, which would misrepresent one that renews slowly.
func (c *Cluster) needsBuilder() bool {
	return c.scenario.Workers >= LargeCluster || c.scenario.Renewal != (outage.Span{})
}

// finishControlPlane starts what needs the nodes and the workload to be there.
func (c *Cluster) finishControlPlane(ctx context.Context) error {
	if err := lab.Wait(ctx, c.scenario.Renewal.At(c.opts.Timings)); err != nil {
		return err
	}
	if c.prober != nil {
		return c.prober.start(ctx, c.nodes.Names(), c.opts.Timings, c.uses, c.changed)
	}
	if !c.needsBuilder() {
		return nil
	}
	c.manager.stop()
	if err := c.startManager(ctx, c.setupsManager()); err != nil || c.scenario.Workers < LargeCluster {
		return err
	}
	// It serves before it has started its controllers and filled their caches.
	return lab.Wait(ctx, c.opts.Timings.Grace)
}

func (c *Cluster) timedManager() lab.ControllerManagerOptions {
	return lab.ControllerManagerOptions{Binary: c.opts.Binaries.ControllerManager, Grace: c.opts.Timings.Grace, MonitorPeriod: c.opts.Timings.Monitor}
}

func (c *Cluster) setupsManager() lab.ControllerManagerOptions {
	opts := c.timedManager()
	opts.AsKubeadm, opts.Args = true, slices.Clone(c.opts.ManagerArgs)
	if c.opts.Setup == outage.Manager || c.opts.Setup == outage.NoRoute {
		opts.Component, opts.Binary = lab.HoldfastControllerManager, ""
		opts.Args = append(opts.Args, "--hold-partial-timeout="+c.opts.Timings.Partial.String())
	}
	return opts
}

func (c *Cluster) startManager(ctx context.Context, opts lab.ControllerManagerOptions) (err error) {
	// A controller manager exits when it cannot renew its election Lease.
	mayExit := c.uses(outage.StopAPIServer, outage.StopEtcd)
	c.manager, err = supervise(ctx, c.lab, mayExit, func(ctx context.Context) (*lab.Process, error) {
		return c.tenant.StartControllerManager(ctx, opts)
	})
	return err
}

func (c *Cluster) restartManager() {
	if c.prober == nil {
		c.manager.restart()
	} else {
		c.prober.manager().Kill() // The host starts it again, unless it is scaled down.
	}
}

func (c *Cluster) stopAPIServer() {
	c.latency.pause()
	c.tenant.StopAPIServer()
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	if err := c.tenant.StartAPIServer(ctx); err != nil {
		return err
	}
	return c.resumeObserving(ctx)
}

// stopEtcd freezes it, which to the API server is like the loss of its quorum.
func (c *Cluster) stopEtcd() error {
	c.latency.pause()
	return c.tenant.Etcd().Signal(syscall.SIGSTOP)
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	if err := c.tenant.Etcd().Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return c.resumeObserving(ctx)
}
