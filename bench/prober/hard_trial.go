package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// A hardTrial is one cut of one tenant, with one prober under one obstacle.
type hardTrial struct {
	bench    *bench
	prober   prober
	obstacle obstacle
	moment   time.Duration

	instance *instance
	testbed  *testbed
	leader   *lab.Process // nil unless it is to be killed
	leaderID string

	// margin is from the controller manager's exit to the earliest possible mark.
	margin lead
	marked int
}

func (t *hardTrial) String() string { return "hard-" + t.obstacle.name + "-" + t.prober.name }

// passed goes by what happened to the nodes. The controller manager checks them
// only every few seconds, so a slightly negative margin can still pass.
func (t *hardTrial) passed() bool { return t.margin != never && t.marked == 0 }

func (t *hardTrial) setUp(ctx context.Context, l *lab.Lab) error {
	tenant, err := startTenant(ctx, l, tenantOptions{nodes: t.bench.nodes, hosted: true})
	if err != nil {
		return err
	}
	if t.instance, err = newInstance(ctx, tenant, t.prober, defaultConfig); err != nil {
		return err
	}
	t.testbed = &testbed{tenant: tenant, instances: []*instance{t.instance}}
	if err := t.startReplicas(ctx); err != nil {
		return err
	}
	if err := t.instance.addShoot(ctx, tenant.Cluster); err != nil {
		return err
	}
	for name, stop := range map[string]time.Duration{
		host.MachineControllerManager: t.obstacle.level0,
		host.ClusterAutoscaler:        t.obstacle.level0,
		host.ControllerManager:        t.obstacle.controllerManager,
	} {
		t.instance.seed.SetPace(t.instance.shoots[0].Namespace, name, host.Pace{Stop: stop})
	}
	return t.testbed.wait(ctx, warmUp)
}

// startReplicas starts a standby only once the first replica leads. That tells
// which process to kill, whatever a prober calls itself in the election.
func (t *hardTrial) startReplicas(ctx context.Context) error {
	if !t.obstacle.killLeader {
		return t.instance.startReplica("prober")
	}
	const elect = "--enable-leader-election=true"
	if err := t.instance.startReplica("leader", elect); err != nil {
		return err
	}
	t.leader = t.instance.process
	ctx, cancel := context.WithTimeout(ctx, t.bench.patience)
	defer cancel()
	err := t.leader.Await(ctx, "the first replica to lead", func(ctx context.Context) (err error) {
		t.leaderID, err = t.leaseHolder(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return t.instance.startReplica("standby", elect)
}

func (t *hardTrial) leaseHolder(ctx context.Context) (string, error) {
	lease, err := t.instance.seed.Client.CoordinationV1().Leases(seed.Namespace).Get(ctx, seed.ElectionLease, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if holder := lease.Spec.HolderIdentity; holder != nil && *holder != "" {
		return *holder, nil
	}
	return "", errors.New("no one holds the election lease")
}

func (t *hardTrial) measure(ctx context.Context) error {
	if err := t.testbed.wait(ctx, t.moment); err != nil {
		return err
	}
	process := t.instance.seed.Process(t.instance.shoots[0].Namespace, host.ControllerManager)
	if err := t.injectFault(ctx); err != nil {
		return err
	}
	err := t.testbed.waitUntil(ctx, t.bench.patience, func() bool {
		_, exited := process.ExitedAt()
		return exited
	})
	if err != nil {
		return err
	}
	// A write that the process sent as it died may yet land.
	if err := t.testbed.wait(ctx, time.Second); err != nil {
		return err
	}

	deadline, err := t.testbed.tenant.earliestMark(ctx)
	if err != nil {
		return err
	}
	_, marked, err := t.testbed.tenant.ReadyNodes(ctx)
	if err != nil {
		return err
	}
	t.margin, t.marked = never, len(marked)
	// An exit is the prober's doing only if the Deployment is at zero.
	if exitedAt, exited := process.ExitedAt(); exited && t.testbed.allHeld() {
		t.margin = lead(deadline.Sub(exitedAt))
	}
	log.Printf("  %v: margin %v, %d nodes marked", t, t.margin, t.marked)
	return nil
}

// injectFault cuts the tenant off, and kills the leader if that is part of the obstacle.
func (t *hardTrial) injectFault(ctx context.Context) error {
	if err := t.testbed.checkHealthy(); err != nil {
		return fmt.Errorf("before the cut: %w", err)
	}
	if t.leader != nil {
		holder, err := t.leaseHolder(ctx)
		if err != nil {
			return err
		}
		if holder != t.leaderID {
			return errors.New("the leader changed before the cut")
		}
		t.leader.Kill()
	}
	return t.testbed.tenant.cut()
}
