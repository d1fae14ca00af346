package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	// warmUp lets a prober take its first look at a shoot that was just added.
	warmUp = initialDelay + renewal
	// recoveryLimit outlasts the longest that a prober may put off a release.
	recoveryLimit = 8 * time.Minute
	pollInterval  = 200 * time.Millisecond
)

// An arena is one tenant with the probers that watch it. They all meet the same
// faults at the same instant.
type arena struct {
	tenant *tenant
	sites  []*site
}

// openArena starts the probers, and returns when they watch all their shoots.
func openArena(ctx context.Context, t *tenant, probers []prober, cfg config, shoots int) (*arena, error) {
	a := &arena{tenant: t, sites: make([]*site, len(probers))}
	g, starting := errgroup.WithContext(ctx)
	for i, p := range probers {
		g.Go(func() (err error) {
			if a.sites[i], err = newSite(starting, t, p, cfg); err != nil {
				return err
			}
			if err := a.sites[i].startReplica("prober"); err != nil {
				return err
			}
			return a.sites[i].enrol(starting, shoots)
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return a, a.wait(ctx, warmUp)
}

// wait lets d pass. It fails as soon as a prober exits.
func (a *arena) wait(ctx context.Context, d time.Duration) error {
	return a.waitUntil(ctx, d, func() bool { return false })
}

// waitUntil is like wait, but returns early once done. Reaching the limit is no
// error: what a prober fails to do is a result.
func (a *arena) waitUntil(ctx context.Context, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); ; {
		for _, s := range a.sites {
			// A crash must not pass for a slow or thrifty prober.
			if err := s.process.CheckRunning(); err != nil {
				return err
			}
		}
		left := time.Until(deadline)
		if left <= 0 || done() {
			return nil
		}
		if !lab.Sleep(ctx, min(left, pollInterval)) {
			return context.Cause(ctx)
		}
	}
}

// allHeld reports whether every prober has every controller manager at zero.
func (a *arena) allHeld() bool {
	return !slices.ContainsFunc(a.sites, func(s *site) bool { return len(s.held()) < len(s.shoots) })
}

// checkWell fails unless every node is unmarked and every dependent runs.
func (a *arena) checkWell() error {
	var errs []error
	if _, marked := a.tenant.marks.first(); marked {
		errs = append(errs, errors.New("nodes are marked"))
	}
	for _, s := range a.sites {
		if n := s.dependents.down(); n > 0 {
			errs = append(errs, fmt.Errorf("%s has %d dependents down", s.prober.name, n))
		}
	}
	return errors.Join(errs...)
}

// recover ends a cut, and returns when all is as it was before.
func (a *arena) recover(ctx context.Context) error {
	if err := a.tenant.heal(); err != nil {
		return err
	}
	if err := a.waitUntil(ctx, recoveryLimit, func() bool { return a.checkWell() == nil }); err != nil {
		return err
	}
	if err := a.checkWell(); err != nil {
		return fmt.Errorf("%v after the cut ended: %w", recoveryLimit, err)
	}
	return nil
}

// control cuts the tenant off, and returns how many shoots each prober then holds.
// It ends the scenarios that a prober would win by doing nothing.
func (a *arena) control(ctx context.Context, patience time.Duration) ([]int, error) {
	if err := a.tenant.cut(); err != nil {
		return nil, err
	}
	if err := a.waitUntil(ctx, patience, a.allHeld); err != nil {
		return nil, err
	}
	var held []int
	for _, s := range a.sites {
		held = append(held, len(s.held()))
	}
	return held, nil
}
