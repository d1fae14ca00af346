package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/relay"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// An instance is one prober, with what it has to itself: a seed, and a relay to the tenant.
type instance struct {
	prober     prober
	config     config
	tenant     *tenant
	seed       *seed.Seed
	account    lab.Credentials // of the prober, in the seed
	relay      *relay.Relay
	dependents *dependents

	shoots  []*seed.Shoot
	process *lab.Process // the replica that must last to the end
}

// newInstance returns an instance with no shoots, whose prober does not run yet.
func newInstance(ctx context.Context, t *tenant, p prober, cfg config) (*instance, error) {
	// On a light host a replica counts as ready until it has stopped, so a slow
	// level really holds up a prober that waits for it.
	h, err := host.StartLight(ctx, t.Lab(), "seed-"+p.name)
	if err != nil {
		return nil, err
	}
	return newInstanceOn(ctx, h, t, p, cfg)
}

func newInstanceOn(ctx context.Context, h *host.Host, t *tenant, p prober, cfg config) (s *instance, err error) {
	s = &instance{prober: p, config: cfg, tenant: t}
	if s.seed, err = seed.Install(ctx, h); err != nil {
		return nil, err
	}
	s.account = s.seed.Prober
	if s.relay, err = t.Lab().Relay(t.Addr()); err != nil {
		return nil, err
	}
	s.dependents, err = watchDependents(ctx, h.Cluster)
	return s, err
}

// startReplica starts the prober, which becomes the instance's process.
func (s *instance) startReplica(name string, flags ...string) error {
	l, name := s.seed.Lab(), s.prober.name+"-"+name
	configFile, err := l.WriteFile(name+".yaml", []byte(s.config.yaml))
	if err != nil {
		return err
	}
	kubeconfig, err := l.WriteFile(name+".kubeconfig", s.account.Kubeconfig())
	if err != nil {
		return err
	}
	s.process, err = l.Start(name, s.prober.path, s.prober.commandLine(configFile, kubeconfig, flags...)...)
	return err
}

// addShoot adds one more stand-in for the tenant. If hosted is not nil, the
// shoot's Deployment runs that cluster's controller manager.
func (s *instance) addShoot(ctx context.Context, hosted *lab.Cluster) error {
	shoot, err := s.seed.AddShoot(ctx, s.shootOptions(len(s.shoots), hosted))
	if err != nil {
		return err
	}
	s.shoots = append(s.shoots, shoot)
	return nil
}

func (s *instance) shootOptions(n int, hosted *lab.Cluster) seed.ShootOptions {
	return seed.ShootOptions{
		ControlPlane: host.ControlPlane{
			Namespace:         fmt.Sprint("shoot--bench--", n),
			Tenant:            hosted,
			ControllerManager: controllerManager,
		},
		Kubeconfig: s.tenant.probe.Via(s.relay.Addr()).Kubeconfig(),
		Nodes:      s.tenant.fleet.Names(),
		Grace:      grace,
	}
}

// enrolAtOnce adds shoots as fast as the seed takes them.
func (s *instance) enrolAtOnce(ctx context.Context, count int) error {
	s.shoots = make([]*seed.Shoot, count)
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for i := range count {
		g.Go(func() (err error) {
			s.shoots[i], err = s.seed.AddShoot(ctx, s.shootOptions(i, nil))
			return err
		})
	}
	return g.Wait()
}

// enrol adds shoots one by one over a cycle, or longer, so that the prober's
// timers for them are out of phase.
func (s *instance) enrol(ctx context.Context, count int) error {
	if count > 100 { // That takes a cycle anyway.
		return s.enrolAtOnce(ctx, count)
	}
	pace := time.NewTicker(s.config.cycle / time.Duration(count))
	defer pace.Stop()
	for i := range count {
		if i > 0 {
			select {
			case <-pace.C:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if err := s.addShoot(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// held returns, for each shoot whose controller manager is at zero, since when.
func (s *instance) held() (since []time.Time) {
	for _, shoot := range s.shoots {
		if at, ok := s.dependents.scaledDownAt(types.NamespacedName{Namespace: shoot.Namespace, Name: host.ControllerManager}); ok {
			since = append(since, at)
		}
	}
	return since
}
