package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// An obstacle is what stands in the way of stopping a controller manager.
type obstacle struct {
	name, description string
	// level0 and controllerManager are how long those dependents take to stop.
	level0, controllerManager time.Duration
	killLeader                bool
}

func (h obstacle) String() string { return h.name }

const slowStop = 5 * time.Second

var obstacles = []obstacle{
	{name: "slow", description: "Dependents take 5 s to stop", level0: slowStop, controllerManager: slowStop},
	{name: "stuck", description: "Level 0 never stops", level0: host.Never},
	{name: "leader", description: "The leader is killed at the cut", killLeader: true},
	{name: "all", description: "All three at once", level0: host.Never, controllerManager: slowStop, killLeader: true},
}

// hard has each prober stop a real controller manager. That changes what happens
// to the tenant, so here each prober needs its own.
func (b *bench) hard(ctx context.Context) (*report.Report, error) {
	cases, err := pick(obstacles, b.cases)
	if err != nil {
		return nil, err
	}
	rounds := cmp.Or(b.repeats, 3)
	var trials []*hardTrial
	// By prober, so that a batch with a quick one need not wait for a slow one.
	for _, p := range b.probers {
		for round := range rounds {
			for i, h := range cases {
				moment := b.moment(round*len(cases)+i, defaultConfig.cycle)
				trials = append(trials, &hardTrial{bench: b, prober: p, obstacle: h, moment: moment})
			}
		}
	}
	if err := runTrials(ctx, b, trials); err != nil {
		return nil, err
	}
	r := hardReport(b.probers, cases, trials)
	r.Title = fmt.Sprintf("Stopping a real controller manager: %d nodes, seed %d", b.nodes, b.seed)
	return r, nil
}

func hardReport(probers []prober, cases []obstacle, trials []*hardTrial) *report.Report {
	r := &report.Report{Columns: []string{"Case", "Prober", "Stopped with no node marked", "Least margin", "Median margin"}}
	met := true
	for _, h := range cases {
		for i, p := range probers {
			var margins []lead
			var passed int
			for _, t := range trials {
				if t.obstacle == h && t.prober.name == p.name {
					margins = append(margins, t.margin)
					if t.passed() {
						passed++
					}
				}
			}
			r.AddRow(h.description, p.name, outOf(passed, len(margins)), slices.Min(margins).String(), stats.Median(margins).String())
			if i == 0 && passed < len(margins) {
				met = false
			}
		}
	}
	r.AddTarget(probers[0].name+" always stops the controller manager before it marks a node", report.MetIf(met))
	return r
}
