package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// rest measures what the probers cost while nothing is wrong.
func (b *bench) rest(ctx context.Context) (*report.Report, error) {
	var trials []*restTrial
	for _, s := range b.shapes {
		trials = append(trials, &restTrial{bench: b, shape: s})
	}
	if err := runTrials(ctx, b, trials); err != nil {
		return nil, err
	}
	r := restReport(b.probers, trials)
	r.Title = fmt.Sprintf("At rest with %s, over %v", defaultConfig.name, b.window)
	return r, nil
}

// A restTrial measures all probers over the same window, at one shape.
type restTrial struct {
	bench   *bench
	shape   shape
	testbed *testbed

	// By prober.
	costs []cost
	held  []int // shoots, in the control
	// status is how long the first prober's command of that name takes then. It is zero if there is none.
	status time.Duration
}

func (t *restTrial) String() string { return "rest-" + t.shape.String() }

func (t *restTrial) setUp(ctx context.Context, l *lab.Lab) error {
	// No controller manager runs: all shoots share the nodes, and would give way for its marks.
	tenant, err := startTenant(ctx, l, tenantOptions{nodes: t.shape.nodes, hosted: true})
	if err != nil {
		return err
	}
	t.testbed, err = startTestbed(ctx, tenant, t.bench.probers, defaultConfig, t.shape.tenants)
	return err
}

func (t *restTrial) measure(ctx context.Context) error {
	before, err := t.readMeters()
	if err != nil {
		return err
	}
	if err := t.testbed.wait(ctx, t.bench.window); err != nil {
		return err
	}
	after, err := t.readMeters()
	if err != nil {
		return err
	}
	for i, s := range t.testbed.instances {
		if n := s.dependents.scaleDownCount(); n > 0 {
			return fmt.Errorf("%s was not at rest: it lowered %d dependents", s.prober.name, n)
		}
		t.costs = append(t.costs, costBetween(before[i], after[i]))
	}
	log.Printf("  %v: the control cut", t)
	if t.held, err = t.testbed.control(ctx, t.bench.patience); err != nil || t.shape != largeShape {
		return err
	}
	t.status, err = t.testbed.timeStatus(ctx, t.bench.patience)
	return err
}

func (t *restTrial) readMeters() ([]reading, error) {
	var readings []reading
	for _, s := range t.testbed.instances {
		u, err := usage.Of(s.process.PID())
		if err != nil {
			return nil, err
		}
		readings = append(readings, reading{at: time.Now(), Usage: u, bytesRead: s.relay.Traffic().FromTarget})
	}
	return readings, nil
}

func restReport(probers []prober, trials []*restTrial) *report.Report {
	r := &report.Report{Columns: []string{
		"Tenants x nodes", "Prober", "CPU a minute", "Read a minute", "Peak memory", "Held in the control cut",
	}}
	awake, cheap, linear := true, report.NotJudged, report.NotJudged
	for _, t := range trials {
		for i, c := range t.costs {
			r.AddRow(t.shape.String(), probers[i].name,
				fmt.Sprintf("%.1f ms", c.cpu*1000), fmt.Sprintf("%.3f MiB", c.read/mib), fmt.Sprintf("%.0f MiB", c.peak/mib),
				outOf(t.held[i], t.shape.tenants))
		}
		own := t.costs[0]
		for i := 1; i < len(probers); i++ {
			addRatio(r, t.shape, probers[0].name+" / "+probers[i].name, own.over(t.costs[i]))
		}
		if t.shape == targetShape && len(probers) > 1 {
			cheap = report.MetIf(own.over(t.costs[1]).within(targetRatio))
		}
		if base := trials[0]; t != base {
			growth, limit := own.over(base.costs[0]), t.shape.times(base.shape)
			addRatio(r, t.shape, fmt.Sprintf("%s / itself at %v (linear: %g)", probers[0].name, base.shape, limit), growth)
			linear = report.MetIf(linear != report.Missed && growth.within(cost{limit, limit, limit}))
		}
		awake = awake && t.held[0] == t.shape.tenants
	}
	name := probers[0].name
	r.AddTarget(fmt.Sprintf("At %v, %s needs at most 1/10 of the second prober's CPU, 1/5 of its bytes, and no more memory", targetShape, name), cheap)
	if i := slices.IndexFunc(trials, func(t *restTrial) bool { return t.shape == largeShape }); i >= 0 {
		r.AddTarget(fmt.Sprintf("At %v, %s needs at most 5 s of CPU a minute, and 200 MiB", largeShape, name), report.MetIf(trials[i].costs[0].within(largeCost)))
		if took := trials[i].status; took > 0 {
			r.AddTarget(fmt.Sprintf("With all of those held, %s status takes at most %v (it took %v)", name, wantedStatus, took.Round(time.Millisecond)), report.MetIf(took <= wantedStatus))
		}
	}
	r.AddTarget(name+"'s cost grows no worse than linearly", linear)
	r.AddTarget(name+" holds every tenant in the control cut", report.MetIf(awake))
	return r
}

func addRatio(r *report.Report, s shape, name string, ratio cost) {
	r.AddRow(s.String(), name, fmt.Sprintf("%.3f", ratio.cpu), fmt.Sprintf("%.3f", ratio.read), fmt.Sprintf("%.3f", ratio.peak), "")
}
