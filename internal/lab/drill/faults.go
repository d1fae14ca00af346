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

func (e exclusion) hold(ctx context.Context, f func() error) error {
	select {
	case e <- struct{}{}:
		defer func() { <-e }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *site) restartAPIServer(ctx context.Context, d *dice) error {
	cluster := deal(d, s.host.Cluster, s.hosted.Cluster, s.standalone)
	away := d.between(0, 4*time.Second)
	restart := func() error {
		s.say("%s: the API server is killed", cluster.Name)
		cluster.StopAPIServer()
		if err := sleep(ctx, away); err != nil {
			return err
		}
		starting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := cluster.StartAPIServer(starting); err != nil {
			return err
		}
		s.say("%s: the API server is back", cluster.Name)
		s.count(restarts)
		return nil
	}

	switch cluster {
	case s.host.Cluster:
		return s.race.hold(ctx, restart)
	case s.hosted.Cluster:
		return s.race.hold(ctx, func() error {
			return s.blindness.hold(ctx, func() error {
				if err := restart(); err != nil {
					return err
				}
				return awaitRenewals(ctx, cluster, s.hosted.Nodes)
			})
		})
	default:
		return s.succession.hold(ctx, restart)
	}
}

// deposeLeader takes a part's leader away until the standby has taken over.
func (s *site) deposeLeader(ctx context.Context, d *dice) error {
	p, signal := deal(d, s.parts...), syscall.SIGKILL
	if d.IntN(3) == 0 {
		signal = syscall.SIGTERM
	}
	if s.sparing {
		if signal = syscall.SIGSTOP; p == s.manager { // It would exit on waking.
			p = s.prober
		}
	}
	switch p {
	case s.prober:
		return s.blindness.hold(ctx, func() error { return s.depose(ctx, p, signal) })
	case s.manager:
		return s.succession.hold(ctx, func() error {
			if err := s.depose(ctx, p, signal); err != nil {
				return err
			}
			return await(ctx, patience, "the controllers to run", s.checkControllers)
		})
	default:
		return s.depose(ctx, p, signal)
	}
}

func (s *site) checkControllers(ctx context.Context) error {
	leader, _, err := s.manager.roles(ctx)
	if err != nil {
		return err
	}
	m, err := leader.metrics(ctx)
	if err != nil {
		return err
	}
	_, err = m.Value("holdfast_hold_nodes{") // The hold starts with the others.
	return err
}

func (s *site) depose(ctx context.Context, p *part, signal syscall.Signal) error {
	var leader, standby *replica
	err := await(ctx, patience, "one leader of "+p.name, func(ctx context.Context) (err error) {
		leader, standby, err = p.roles(ctx)
		return err
	})
	if err != nil {
		return err
	}

	leader.disturbances.Add(1)
	defer leader.disturbances.Add(1)
	s.say("%s, the leader, is sent %s", leader.name, unix.SignalName(signal))
	process := leader.process.Load()
	if err := process.Signal(signal); err != nil {
		return err
	}
	if err := await(ctx, patience, standby.name+" to take over", func(ctx context.Context) error { return standby.shows(ctx, p.leading) }); err != nil {
		return err
	}
	s.say("%s has taken over", standby.name)

	if signal == syscall.SIGSTOP {
		s.count(freezes)
		return process.Signal(syscall.SIGCONT)
	}
	s.count(kills)
	if err := await(ctx, patience, leader.name+" to exit", func(context.Context) error { return checkExited(process) }); err != nil {
		return err
	}
	return leader.start(ctx)
}

func checkExited(p *lab.Process) error {
	if _, exited := p.ExitedAt(); !exited {
		return fmt.Errorf("process %d is running", p.PID())
	}
	return nil
}

// rotateToken gives the prober a new token for the tenant, and voids all before it.
func (s *site) rotateToken(ctx context.Context, _ *dice) error {
	// Nothing is read between the voiding and the new Secret, so no race may be on.
	return s.race.hold(ctx, func() error {
		s.say("%s: the prober's token is voided and replaced", s.hosted.Name)
		err := s.hosted.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem).Delete(ctx, host.ProbeAccount, metav1.DeleteOptions{})
		if err != nil {
			return err
		}
		s.count(rotations)
		return await(ctx, patience, "a new token", s.hosted.Enrol)
	})
}
