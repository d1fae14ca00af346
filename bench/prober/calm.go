package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// settleTime is how long a disturbance is watched once it is over: until the nodes
// that it silenced are marked, and a polling prober has probed again.
const settleTime = grace + 2*renewal

// calm counts the scale-downs in disturbances that call for none.
func (b *bench) calm(ctx context.Context) (*report.Report, error) {
	cases, err := pick(disturbances, b.cases)
	if err != nil {
		return nil, err
	}
	tenants, restarts := cmp.Or(b.tenants, 10), cmp.Or(b.repeats, 4)
	var trials []*calmTrial
	for _, d := range cases {
		trials = append(trials, &calmTrial{bench: b, disturbance: d, tenants: tenants, restarts: restarts})
	}
	if err := runTrials(ctx, b, trials); err != nil {
		return nil, err
	}
	r := calmReport(b.probers, trials)
	r.Title = fmt.Sprintf("No outage: %d tenants of %d nodes, seed %d", tenants, b.nodes, b.seed)
	return r, nil
}

// A calmTrial puts all probers through one disturbance, and then through a real
// cut of the fleet as the disturbance left it.
type calmTrial struct {
	bench             *bench
	disturbance       disturbance
	tenants, restarts int
	testbed           *testbed

	// absences are how long each restart really took.
	absences []time.Duration
	// By prober.
	scaleDowns []int
	held       []int // shoots, in the control
}

func (t *calmTrial) String() string { return "calm-" + t.disturbance.name }

func (t *calmTrial) setUp(ctx context.Context, l *lab.Lab) error {
	tenant, err := startTenant(ctx, l, tenantOptions{nodes: t.bench.nodes, skew: t.disturbance.skew})
	if err != nil {
		return err
	}
	t.testbed, err = startTestbed(ctx, tenant, t.bench.probers, defaultConfig, t.tenants)
	return err
}

func (t *calmTrial) measure(ctx context.Context) (err error) {
	if act := t.disturbance.act; act != nil {
		if err := act(t, ctx); err != nil {
			return err
		}
	}
	if err := t.testbed.wait(ctx, settleTime); err != nil {
		return err
	}
	for _, s := range t.testbed.instances {
		t.scaleDowns = append(t.scaleDowns, s.dependents.scaleDownCount())
	}
	log.Printf("  %v: lowerings by prober %v; now the control cut", t, t.scaleDowns)
	t.held, err = t.testbed.control(ctx, t.bench.patience)
	return err
}

func (t *calmTrial) description() string {
	if len(t.absences) == 0 {
		return t.disturbance.description
	}
	return fmt.Sprintf("%s, %d times (ready after %.0f to %.0f s)", t.disturbance.description,
		len(t.absences), slices.Min(t.absences).Seconds(), slices.Max(t.absences).Seconds())
}

func calmReport(probers []prober, trials []*calmTrial) *report.Report {
	r := &report.Report{Columns: []string{"Disturbance", "Prober", "Dependents lowered", "Held in the control cut"}}
	quiet, awake := true, true
	for _, t := range trials {
		for i, p := range probers {
			r.AddRow(t.description(), p.name, strconv.Itoa(t.scaleDowns[i]), outOf(t.held[i], t.tenants))
		}
		quiet = quiet && t.scaleDowns[0] == 0
		awake = awake && t.held[0] == t.tenants
	}
	r.AddTarget(probers[0].name+" lowers nothing", report.MetIf(quiet))
	r.AddTarget(probers[0].name+" holds every tenant in the control cut", report.MetIf(awake))
	return r
}
