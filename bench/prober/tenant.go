package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// Gardener's timings.
const (
	grace   = 40 * time.Second
	renewal = 10 * time.Second
)

var controllerManager = lab.ControllerManagerOptions{Grace: grace}

// A tenant is a real cluster with simulated kubelets. Any number of shoots, in any
// number of seeds, can stand for it.
type tenant struct {
	*lab.Cluster
	fleet *fleet.Fleet
	probe lab.Credentials
	marks *marks
}

type tenantOptions struct {
	nodes int
	// skew is how far ahead every node's clock is.
	skew time.Duration
	// hosted leaves the controller manager to a shoot's Deployment. Otherwise it
	// runs whatever the probers do, and so shows when it would have struck.
	hosted bool
}

func startTenant(ctx context.Context, l *lab.Lab, opts tenantOptions) (t *tenant, err error) {
	var cluster lab.ClusterOptions
	if !opts.hosted {
		cluster.ControllerManager = &controllerManager
	}
	t = new(tenant)
	if t.Cluster, err = l.StartCluster(ctx, "tenant", cluster); err != nil {
		return nil, err
	}
	t.fleet, err = fleet.Start(ctx, t.Cluster, fleet.Options{
		Count:                opts.nodes,
		Labels:               map[string]string{seed.PoolLabel: seed.Pool},
		LeaseDurationSeconds: int32(4 * renewal / time.Second),
		Skew:                 func(int) time.Duration { return opts.skew },
		Padded:               true,
	})
	if err != nil {
		return nil, err
	}
	if t.probe, err = host.ProbeCredentials(ctx, t.Cluster); err != nil {
		return nil, err
	}
	t.marks, err = watchMarks(ctx, t.Cluster)
	return t, err
}

// cut cuts off every kubelet.
func (t *tenant) cut() error { return t.fleet.Cut(t.fleet.Names()...) }

// heal ends a cut.
func (t *tenant) heal() error { return t.fleet.Heal(t.fleet.Names()...) }

// earliestMark returns when, during a cut, the first node's grace runs out. The
// nodes' clocks must be right.
func (t *tenant) earliestMark(ctx context.Context) (time.Time, error) {
	leases, err := t.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
	if err != nil {
		return time.Time{}, fmt.Errorf("list the node leases: %w", err)
	}
	oldest := time.Now()
	for _, lease := range leases.Items {
		if renewed := lease.Spec.RenewTime.Time; renewed.Before(oldest) {
			oldest = renewed
		}
	}
	return oldest.Add(grace), nil
}
