package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
)

func (b *bench) outages(ctx context.Context) (*report.Report, error) {
	return b.repeatedCuts(ctx, "outages", defaultConfig)
}

func (b *bench) gardener(ctx context.Context) (*report.Report, error) {
	return b.repeatedCuts(ctx, "gardener", gardenerConfig)
}

// repeatedCuts races all probers at once against the controller manager.
func (b *bench) repeatedCuts(ctx context.Context, name string, cfg config) (*report.Report, error) {
	tenants, cuts := cmp.Or(b.tenants, 20), cmp.Or(b.repeats, 3)
	l, err := b.dir.Lab(name)
	if err != nil {
		return nil, err
	}
	defer l.Close()

	log.Printf("%s: setting up", name)
	t, err := startTenant(ctx, l, tenantOptions{nodes: b.nodes})
	if err != nil {
		return nil, err
	}
	a, err := startTestbed(ctx, t, b.probers, cfg, tenants)
	if err != nil {
		return nil, err
	}

	leads := make([][]lead, len(b.probers))
	for n := range cuts {
		if err := a.recover(ctx); err != nil {
			return nil, err
		}
		// A recovery ends at one of the probers' probes, so the cut must not follow it
		// by a fixed time.
		if err := a.wait(ctx, b.moment(n, cfg.cycle)); err != nil {
			return nil, err
		}
		log.Printf("%s: cut %s", name, outOf(n+1, cuts))
		raced, err := a.race(ctx, b.patience)
		if err != nil {
			return nil, err
		}
		for i := range leads {
			leads[i] = append(leads[i], raced[i]...)
		}
	}

	r := leadReport(b.probers, leads)
	r.Title = fmt.Sprintf("Outages with %s: %d tenants x %d cuts of %d nodes, seed %d", cfg.name, tenants, cuts, b.nodes, b.seed)
	r.AddTarget(b.probers[0].name+" is at least 10 s early in every outage", report.MetIf(all(leads[0], lead.early)))
	return r, nil
}

// many races the probers one after another: with so many tenants, they would take
// the CPU from each other just when it counts.
func (b *bench) many(ctx context.Context) (*report.Report, error) {
	tenants := cmp.Or(b.tenants, 100)
	l, err := b.dir.Lab("many")
	if err != nil {
		return nil, err
	}
	defer l.Close()
	t, err := startTenant(ctx, l, tenantOptions{nodes: b.nodes})
	if err != nil {
		return nil, err
	}

	var leads [][]lead
	for _, p := range b.probers {
		log.Printf("many: setting up for %s", p.name)
		// The nodes recover from the last prober's cut while the next seed starts.
		if err := t.heal(); err != nil {
			return nil, err
		}
		a, err := startTestbed(ctx, t, []prober{p}, defaultConfig, tenants)
		if err != nil {
			return nil, err
		}
		// Their status can take longer to return than the seed to start.
		if err := a.recover(ctx); err != nil {
			return nil, err
		}
		if err := a.wait(ctx, b.moment(0, defaultConfig.cycle)); err != nil {
			return nil, err
		}
		log.Print("many: cut")
		raced, err := a.race(ctx, b.patience)
		if err != nil {
			return nil, err
		}
		leads = append(leads, raced...)
		a.instances[0].process.Kill()
		a.instances[0].seed.StopAPIServer()
	}

	r := leadReport(b.probers, leads)
	r.Title = fmt.Sprintf("%d tenants of %d nodes cut off at once, seed %d", tenants, b.nodes, b.seed)
	r.AddTarget(b.probers[0].name+" is in time for every tenant", report.MetIf(all(leads[0], lead.inTime)))
	return r, nil
}

// race cuts the tenant off, and returns for each instance how long before the first
// mark each shoot's controller manager was scaled to zero. The cut goes on.
func (a *testbed) race(ctx context.Context, patience time.Duration) ([][]lead, error) {
	// Otherwise a false alarm would count as a long lead.
	if err := a.checkHealthy(); err != nil {
		return nil, fmt.Errorf("before the cut: %w", err)
	}
	if err := a.tenant.cut(); err != nil {
		return nil, err
	}
	cutAt := time.Now()
	err := a.waitUntil(ctx, patience, func() bool {
		_, marked := a.tenant.marks.first()
		return marked && a.allHeld()
	})
	if err != nil {
		return nil, err
	}
	mark, marked := a.tenant.marks.first()
	if !marked {
		return nil, fmt.Errorf("no node was marked within the --patience of %v", patience)
	}

	log.Printf("  the first node was marked %.1f s after the cut", mark.Sub(cutAt).Seconds())
	var leads [][]lead
	for _, s := range a.instances {
		own := leadsBefore(mark, s.held(), len(s.shoots))
		log.Printf("  %s led by %v to %v", s.prober.name, slices.Min(own), slices.Max(own))
		leads = append(leads, own)
	}
	return leads, nil
}

func leadReport(probers []prober, leads [][]lead) *report.Report {
	r := &report.Report{Columns: []string{"Prober", "In time", "At least 10 s early", "Least lead", "Median lead"}}
	for i, own := range leads {
		r.AddRow(probers[i].name,
			outOf(stats.Count(own, lead.inTime), len(own)),
			outOf(stats.Count(own, lead.early), len(own)),
			slices.Min(own).String(),
			stats.Median(own).String())
	}
	return r
}
