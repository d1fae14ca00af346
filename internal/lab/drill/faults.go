package drill

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// An exclusion keeps apart two faults that holdfast does not claim to survive together.
type exclusion chan struct{}

func newExclusion() exclusion { return make(exclusion, 1) }

func (x exclusion) run(ctx context.Context, f func() error) error {
	select {
	case x <- struct{}{}:
		defer func() { <-x }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *environment) restartAPIServer(ctx context.Context, d *random) error {
	cluster := choose(d, e.host.Cluster, e.hosted.Cluster, e.standalone.Cluster)
	restart := e.restartOf(ctx, cluster, d)
	switch cluster {
	case e.host.Cluster:
		return e.race.run(ctx, func() error { return e.hosted.allowance.during(renewal, restart) })
	case e.hosted.Cluster:
		return e.race.run(ctx, func() error {
			return e.blindness.run(ctx, func() error {
				if err := e.hosted.allowance.duringRestart(restart); err != nil {
					return err
				}
				return e.hosted.awaitRenewals(ctx)
			})
		})
	default:
		return e.managerStart.run(ctx, func() error { return e.standalone.allowance.duringRestart(restart) })
	}
}

// restartOf returns the fault in which a cluster's API server is killed, and started again.
func (j *progress) restartOf(ctx context.Context, cluster *lab.Cluster, d *random) func() error {
	away := d.between(0, 4*time.Second)
	return func() error {
		j.printf("%s: the API server is killed", cluster.Name)
		cluster.StopAPIServer()
		if err := lab.Wait(ctx, away); err != nil {
			return err
		}
		starting, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		if err := cluster.StartAPIServer(starting); err != nil {
			return err
		}
		j.printf("%s: the API server is back", cluster.Name)
		j.count(restarts)
		return nil
	}
}

// stopLeader takes a part's leader away until the standby has taken over.
func (e *environment) stopLeader(ctx context.Context, d *random) error {
	p, signal := choose(d, e.parts...), syscall.SIGKILL
	if d.IntN(3) == 0 {
		signal = syscall.SIGTERM
	}
	if e.freezeOnly {
		if signal = syscall.SIGSTOP; p == e.manager { // It would exit on waking.
			p = e.prober
		}
	}
	switch p {
	case e.prober:
		return e.blindness.run(ctx, func() error {
			return e.hosted.allowance.during(renewal, func() error { return e.signalLeader(ctx, p, signal) })
		})
	case e.manager:
		return e.replaceManager(ctx, signal)
	default:
		return e.signalLeader(ctx, p, signal)
	}
}

func (e *environment) replaceManager(ctx context.Context, signal syscall.Signal) error {
	return e.managerStart.run(ctx, func() error {
		// A new leader gives every node a whole grace.
		return e.standalone.allowance.during(grace, func() error {
			if err := e.signalLeader(ctx, e.manager, signal); err != nil {
				return err
			}
			return await(ctx, timeout, "the controllers to run", e.checkControllers)
		})
	})
}

func (e *environment) checkControllers(ctx context.Context) error {
	leader, _, err := e.manager.roles(ctx)
	if err != nil {
		return err
	}
	m, err := leader.metrics(ctx)
	if err != nil {
		return err
	}
	_, err = m.Value("holdfast_hold_nodes") // The hold starts with the others.
	return err
}

func (e *environment) signalLeader(ctx context.Context, p *part, signal syscall.Signal) error {
	var leader, standby *replica
	err := await(ctx, timeout, "one leader of "+p.name, func(ctx context.Context) (err error) {
		leader, standby, err = p.roles(ctx)
		return err
	})
	if err != nil {
		return err
	}

	leader.disturbances.Add(1)
	defer leader.disturbances.Add(1)
	e.printf("%s, the leader, is sent %s", leader.name, unix.SignalName(signal))
	process := leader.process.Load()
	if err := process.Signal(signal); err != nil {
		return err
	}
	if err := await(ctx, timeout, standby.name+" to take over", func(ctx context.Context) error { return standby.shows(ctx, p.leading) }); err != nil {
		return err
	}
	e.printf("%s has taken over", standby.name)

	if signal == syscall.SIGSTOP {
		e.count(freezes)
		return process.Signal(syscall.SIGCONT)
	}
	e.count(kills)
	select {
	case <-process.Done():
		return leader.start(ctx)
	case <-time.After(timeout):
		return fmt.Errorf("%s has not exited within %v", leader.name, timeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// rotateToken gives the prober a new token for the tenant, and voids all before it.
func (e *environment) rotateToken(ctx context.Context, _ *random) error {
	// Nothing is read between the voiding and the new Secret, so no race may be on.
	return e.race.run(ctx, func() error {
		e.printf("%s: the prober's token is voided and replaced", e.hosted.Name)
		err := e.hosted.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Delete(ctx, host.ProbeAccount, metav1.DeleteOptions{})
		if err != nil {
			return err
		}
		e.count(rotations)
		return await(ctx, timeout, "a new token", e.tenant.Enrol)
	})
}
