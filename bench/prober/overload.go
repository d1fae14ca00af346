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
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// wantedReturn is how soon after the heal every controller manager must be back.
const wantedReturn = 4 * time.Minute

// overload is for more tenants than a lab can run pods for. A dependent stops the moment that
// it is scaled down, so the prober and the host's API server are all that limits it.
func (b *bench) overload(ctx context.Context) (*report.Report, error) {
	tenants := cmp.Or(b.tenants, 2000)
	r := &report.Report{
		Title:   fmt.Sprintf("%d tenants cut off at once, whose dependents stop at once", tenants),
		Columns: []string{"Prober", "In time", "Least lead", "Median lead", "Lease lost", "Controller managers back after"},
	}
	for i, p := range b.probers {
		t := &overloadTrial{bench: b, prober: p, tenants: tenants}
		if err := runTrials(ctx, b, []*overloadTrial{t}); err != nil {
			return nil, err
		}
		back := "over " + wantedReturn.String()
		if t.back < wantedReturn {
			back = t.back.Round(time.Second).String()
		}
		r.AddRow(p.name, outOf(stats.Count(t.leads, lead.inTime), tenants), slices.Min(t.leads).String(), stats.Median(t.leads).String(), fmt.Sprint(t.leaseLost), back)
		if i == 0 {
			r.AddTarget(p.name+" is in time for every tenant", report.MetIf(all(t.leads, lead.inTime)))
			r.AddTarget(p.name+" never loses its Lease", report.MetIf(t.leaseLost == 0))
			r.AddTarget("The controller managers are back within 4 minutes of the heal", report.MetIf(t.back < wantedReturn))
		}
	}
	return r, nil
}

type overloadTrial struct {
	bench   *bench
	prober  prober
	tenants int

	testbed   *testbed
	lease     *leaseWatch
	leads     []lead
	leaseLost int
	back      time.Duration
}

func (t *overloadTrial) String() string { return "overload-" + t.prober.name }

func (t *overloadTrial) setUp(ctx context.Context, l *lab.Lab) error {
	tenant, err := startTenant(ctx, l, tenantOptions{nodes: surgeNodes, hosted: true})
	if err != nil {
		return err
	}
	s, err := newInstance(ctx, tenant, t.prober, gardenerConfig)
	if err != nil {
		return err
	}
	if err := s.enrolAtOnce(ctx, t.tenants); err != nil {
		return err
	}
	t.testbed, t.lease, err = s.startLeader(ctx)
	return err
}

func (t *overloadTrial) measure(ctx context.Context) error {
	a, s := t.testbed, t.testbed.instances[0]
	mark, err := a.cutUntilDeadline(ctx, t.bench)
	if err != nil {
		return err
	}
	// The cut lasts until every dependent is down, so that all of them have to be restored.
	if err := a.waitUntil(ctx, t.bench.patience-time.Since(mark), func() bool { return s.dependents.down() == 3*t.tenants }); err != nil {
		return err
	}
	t.leads = leadsBefore(mark, s.held(), t.tenants)
	log.Printf("  %d were in time, and %d dependents are down; heal", stats.Count(t.leads, lead.inTime), s.dependents.down())

	if err := a.tenant.heal(); err != nil {
		return err
	}
	healedAt := time.Now()
	err = a.waitUntil(ctx, wantedReturn, func() bool { return len(s.held()) == 0 })
	t.back, t.leaseLost = time.Since(healedAt), t.lease.lost()
	return err
}
