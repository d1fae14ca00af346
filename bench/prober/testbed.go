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
	// warmUp lets a prober first probe a shoot that was just added.
	warmUp = initialDelay + renewal
	// recoveryLimit outlasts the longest that a prober may put off a release.
	recoveryLimit = 8 * time.Minute
	pollInterval  = 200 * time.Millisecond
)

// A testbed is one tenant with the probers that watch it. They all meet the same
// faults at the same instant.
type testbed struct {
	tenant    *tenant
	instances []*instance
}

// startTestbed starts the probers, and returns when they watch all their shoots.
func startTestbed(ctx context.Context, t *tenant, probers []prober, cfg config, shoots int) (*testbed, error) {
	a := &testbed{tenant: t, instances: make([]*instance, len(probers))}
	g, starting := errgroup.WithContext(ctx)
	for i, p := range probers {
		g.Go(func() (err error) {
			if a.instances[i], err = newInstance(starting, t, p, cfg); err != nil {
				return err
			}
			if err := a.instances[i].startReplica("prober"); err != nil {
				return err
			}
			return a.instances[i].enrol(starting, shoots)
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return a, a.wait(ctx, warmUp)
}

// wait lets d pass. It fails as soon as a prober exits.
func (a *testbed) wait(ctx context.Context, d time.Duration) error {
	return a.waitUntil(ctx, d, func() bool { return false })
}

// waitUntil is like wait, but returns early once done. Reaching the limit is no
// error: what a prober fails to do is a result.
func (a *testbed) waitUntil(ctx context.Context, limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); ; {
		for _, s := range a.instances {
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
func (a *testbed) allHeld() bool {
	return !slices.ContainsFunc(a.instances, func(s *instance) bool { return len(s.held()) < len(s.shoots) })
}

// checkHealthy fails unless every node is unmarked and every dependent runs.
func (a *testbed) checkHealthy() error {
	var errs []error
	if _, marked := a.tenant.marks.first(); marked {
		errs = append(errs, errors.New("nodes are marked"))
	}
	for _, s := range a.instances {
		if n := s.dependents.down(); n > 0 {
			errs = append(errs, fmt.Errorf("%s has %d dependents down", s.prober.name, n))
		}
	}
	return errors.Join(errs...)
}

// recover ends a cut, and returns when all is as it was before.
func (a *testbed) recover(ctx context.Context) error {
	if err := a.tenant.heal(); err != nil {
		return err
	}
	if err := a.waitUntil(ctx, recoveryLimit, func() bool { return a.checkHealthy() == nil }); err != nil {
		return err
	}
	if err := a.checkHealthy(); err != nil {
		return fmt.Errorf("%v after the cut ended: %w", recoveryLimit, err)
	}
	return nil
}

// control cuts the tenant off, and returns how many shoots each prober then holds.
// It ends the scenarios that a prober would win by doing nothing.
func (a *testbed) control(ctx context.Context, patience time.Duration) ([]int, error) {
	if err := a.tenant.cut(); err != nil {
		return nil, err
	}
	if err := a.waitUntil(ctx, patience, a.allHeld); err != nil {
		return nil, err
	}
	var held []int
	for _, s := range a.instances {
		held = append(held, len(s.held()))
	}
	return held, nil
}
