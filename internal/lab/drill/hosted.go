package drill

import (
	"context"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

const (
	// A blip is too few nodes for a hold, for too short a time for any to be marked.
	blipNodes  = nodeCount * 4 / 10
	blipLength = 12 * time.Second
	// meltdownNodes is the prober's default fraction of them.
	meltdownNodes = nodeCount * 6 / 10
)

// hostedOutage is one under the prober, which has only the leases. Now and then a blip, which
// it has to let pass, comes first.
func (e *environment) hostedOutage(ctx context.Context, d *random) error {
	if d.IntN(3) == 0 {
		if err := e.race.run(ctx, func() error { return e.blip(ctx, d) }); err != nil {
			return err
		}
	}
	play := inTurn(d, e.meltdown, e.meltdown, e.lossOfAFew, e.deathInAMeltdown, e.slowMeltdown, e.deathOfMost, e.lossOfAFew)
	if err := play(ctx, d); err != nil {
		return err
	}
	return e.hosted.awaitWhole(ctx)
}

func (e *environment) blip(ctx context.Context, d *random) error {
	if err := e.hosted.cutFor(ctx, blipLength, refused, d.some(blipNodes, e.hosted.nodes.Names())...); err != nil {
		return err
	}
	return e.hosted.heal(ctx)
}

func (e *environment) meltdown(ctx context.Context, d *random) error {
	var end time.Time
	err := e.awaitHold(ctx, d, func() error {
		end = time.Now().Add(d.cutLength())
		return e.hosted.cut(d.failure(), d.most(e.hosted.nodes.Names())...)
	})
	if err != nil {
		return err
	}
	if err := lab.Wait(ctx, time.Until(end)); err != nil {
		return err
	}
	return e.endHold(ctx)
}

// lossOfAFew is under the fraction, and so Kubernetes' job: a zone is cut off or dies, or half the nodes do.
func (e *environment) lossOfAFew(ctx context.Context, d *random) error {
	s := e.hosted
	nodes := s.nodes.InZone(d.some(1, nodeOptions.Zones)...)
	if d.IntN(3) == 0 {
		nodes = d.some(nodeCount/2, s.nodes.Names())
	}
	// After a restart of the API server, the kubelets that return last would make up the fraction.
	return e.race.run(ctx, func() (err error) {
		if s.excuse(nodes...); d.IntN(2) == 0 {
			err = s.kill(stockTime, nodes...)
		} else {
			err = s.cut(d.failure(), nodes...)
		}
		if err != nil {
			return err
		}
		if err := s.awaitGone(ctx, stockTime, nodes...); err != nil {
			return err
		}
		return s.heal(ctx)
	})
}

// deathInAMeltdown keeps a dead endpoint until the controller manager is back.
func (e *environment) deathInAMeltdown(ctx context.Context, d *random) error {
	s := e.hosted
	all, victim := s.nodes.Names(), d.some(1, s.nodes.Names())
	if err := e.awaitHold(ctx, d, func() error { return s.cut(d.failure(), all...) }); err != nil {
		return err
	}
	if err := s.kill(never, victim...); err != nil {
		return err
	}
	if err := lab.Wait(ctx, grace); err != nil {
		return err
	}
	s.printf("%s: the nodes that have power are healed", s.Name)
	if err := s.nodes.Heal(all...); err != nil {
		return err
	}
	if err := e.awaitRestoration(ctx); err != nil {
		return err
	}
	// The controller manager has yet to fill its caches.
	if err := s.awaitGone(ctx, renewal+stockTime, victim...); err != nil {
		return err
	}
	return s.heal(ctx)
}

// slowMeltdown may cost the nodes that fall silent before the fraction has, but they must count towards it.
func (e *environment) slowMeltdown(ctx context.Context, d *random) error {
	s, how := e.hosted, d.failure()
	nodes := d.some(meltdownNodes+2, s.nodes.Names())
	early, last, later := nodes[:meltdownNodes-1], nodes[meltdownNodes-1], nodes[meltdownNodes:]
	s.excuse(early...)
	err := e.awaitHold(ctx, d, func() error {
		if err := s.cutSlowly(ctx, how, early); err != nil {
			return err
		}
		return s.cut(how, last)
	})
	if err != nil {
		return err
	}
	if err := s.cutSlowly(ctx, how, later); err != nil {
		return err
	}
	if err := lab.Wait(ctx, grace/2); err != nil {
		return err
	}
	return e.endHold(ctx)
}

// deathOfMost looks like a meltdown. The hold has to give way, but only for the controller manager.
func (e *environment) deathOfMost(ctx context.Context, d *random) error {
	const limit = partialTimeout + 2*grace
	s := e.hosted
	dead := d.some(nodeCount*7/10, s.nodes.Names())
	if err := e.awaitHold(ctx, d, func() error { return s.kill(limit, dead...) }); err != nil {
		return err
	}
	if err := s.awaitGone(ctx, limit, dead...); err != nil {
		return err
	}
	err := await(ctx, grace, "the other dependents to be down", func(ctx context.Context) error { return e.dependents.checkStoppedBut(ctx, host.ControllerManager) })
	if err != nil {
		return err
	}
	return e.endHold(ctx)
}

// awaitHold begins a meltdown, and returns when the dependents have stopped.
func (e *environment) awaitHold(ctx context.Context, d *random, begin func() error) error {
	return e.race.run(ctx, func() error {
		if err := await(ctx, timeout, "a leading prober that sees the tenant", e.checkProtected); err != nil {
			return err
		}
		if err := e.dependents.expectHold(ctx, 1+d.Int32N(4)); err != nil {
			return err
		}
		if err := begin(); err != nil {
			return err
		}
		if err := await(ctx, grace, "the dependents to stop", e.dependents.checkStopped); err != nil {
			return err
		}
		e.printf("%s: the dependents have stopped", e.hosted.Name)
		return nil
	})
}

func (e *environment) endHold(ctx context.Context) error {
	if err := e.hosted.heal(ctx); err != nil {
		return err
	}
	return e.awaitRestoration(ctx)
}

func (e *environment) awaitRestoration(ctx context.Context) error {
	if err := await(ctx, releaseTimeout, "every dependent to return to its count", e.dependents.checkRestored); err != nil {
		return err
	}
	e.printf("%s: the dependents are back", e.hosted.Name)
	e.count(restorations)
	return nil
}

func (e *environment) checkProtected(ctx context.Context) error {
	leader, _, err := e.prober.roles(ctx)
	if err != nil {
		return err
	}
	return leader.shows(ctx, `holdfast_prober_tenant_state{state="healthy"}`)
}
