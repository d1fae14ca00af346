package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// limits are the targets for one trace in one mode. Each is an upper limit, and zero means none.
type limits struct {
	extraSlack float64 // of CPU, above stock's; this one always applies
	// These are ratios to stock.
	cpuOverrun, memoryOverrun, cpuReserved, memoryReserved, updates float64

	updatesADay float64
}

var (
	recreateLimits = limits{cpuOverrun: 0.7, memoryOverrun: 0.7, cpuReserved: 1.05, memoryReserved: 1.1, updates: 1}
	// noWorse is for a trace that is too small for more.
	noWorse = limits{cpuOverrun: 1, memoryOverrun: 1}
)

func inPlaceLimits(cpuReserved float64) limits {
	return limits{extraSlack: -0.05, cpuOverrun: 0.5, memoryOverrun: 0.7, cpuReserved: cpuReserved, memoryReserved: 1.1, updatesADay: 24}
}

// A trace is a file of usage, and how it is reported.
type trace struct {
	name string
	// limits is nil for made-up workloads, which get a row each.
	limits map[backtest.Mode]limits
	// tuned says that most of the model's constants were chosen on the first half: every other workload.
	tuned bool
}

var traces = []trace{
	{"spiky", map[backtest.Mode]limits{backtest.Recreate: recreateLimits, backtest.InPlace: inPlaceLimits(0.75)}, true},
	{"steady", map[backtest.Mode]limits{backtest.Recreate: recreateLimits, backtest.InPlace: inPlaceLimits(0.93)}, true},
	{"borg", map[backtest.Mode]limits{backtest.Recreate: noWorse, backtest.InPlace: noWorse}, false},
	{"openshift", map[backtest.Mode]limits{backtest.Recreate: noWorse, backtest.InPlace: noWorse}, false},
	{"shapes", nil, false},
}

// runScores replays each trace through the stock updater.
func runScores(ctx context.Context, opts options) (*report.Report, error) {
	r := &report.Report{
		Title:   "The requests that pods get, with stock's figures in brackets",
		Columns: []string{"Mode", "Workloads", "CPU slack", "CPU overrun", "Memory overrun", "Updates a day", "CPU reserved", "Memory reserved"},
	}
	for _, mode := range []backtest.Mode{backtest.Recreate, backtest.InPlace} {
		for _, t := range traces {
			if err := t.score(ctx, opts, mode, r); err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
		}
	}
	return r, nil
}

func (t trace) score(ctx context.Context, opts options, mode backtest.Mode, r *report.Report) error {
	f, err := opts.open(t.name + ".csv.gz")
	if err != nil {
		return err
	}
	defer f.Close()
	var all, secondHalf []backtest.Result
	err = eachSeries(ctx, f, func(s history.Series) error {
		result, err := backtest.Run(s.Samples, mode, backtest.DefaultStock)
		if all = append(all, result); len(all)%2 == 0 {
			secondHalf = append(secondHalf, result)
		}
		if t.limits == nil {
			addScores(r, mode, "`"+s.Name+"`", backtest.Summarize(all[len(all)-1:]))
		}
		return err
	})
	if err != nil || t.limits == nil {
		return err
	}
	judge := func(part string, results []backtest.Result) {
		name, s := fmt.Sprintf("`%s`, %s", t.name, part), backtest.Summarize(results)
		addScores(r, mode, name, s)
		t.limits[mode].judge(r, string(mode)+", "+name, s)
	}
	if t.tuned {
		judge("the second half", secondHalf)
	}
	judge(fmt.Sprint("all ", len(all)), all)
	return nil
}

func addScores(r *report.Report, mode backtest.Mode, workloads string, s backtest.Summary) {
	pair := func(format string, scale, ours, stock float64) string {
		return fmt.Sprintf(format+" ("+strings.TrimSuffix(format, "%%")+")", scale*ours, scale*stock)
	}
	r.AddRow(string(mode), workloads,
		pair("%.1f%%", 100, s.Holdfast.CPU.Slack, s.Stock.CPU.Slack),
		pair("%.2f%%", 100, s.Holdfast.CPU.Overrun, s.Stock.CPU.Overrun),
		pair("%.2f%%", 100, s.Holdfast.Memory.Overrun, s.Stock.Memory.Overrun),
		pair("%.2f", 1, s.Holdfast.Updates, s.Stock.Updates),
		fmt.Sprintf("%.2f", s.Reserved.CPU), fmt.Sprintf("%.2f", s.Reserved.Memory))
}

func (l limits) judge(r *report.Report, name string, s backtest.Summary) {
	ours, stock := s.Holdfast, s.Stock
	r.AddTarget(fmt.Sprintf("%s: CPU slack at most stock's %+g points", name, 100*l.extraSlack), report.MetIf(ours.CPU.Slack <= stock.CPU.Slack+l.extraSlack))
	for _, t := range []struct {
		claim              string
		limit, ours, scale float64
	}{
		{"CPU overrun at most %g x stock", l.cpuOverrun, ours.CPU.Overrun, stock.CPU.Overrun},
		{"memory overrun at most %g x stock", l.memoryOverrun, ours.Memory.Overrun, stock.Memory.Overrun},
		{"CPU reserved at most %g x stock", l.cpuReserved, s.Reserved.CPU, 1},
		{"memory reserved at most %g x stock", l.memoryReserved, s.Reserved.Memory, 1},
		{"updates at most %g x stock", l.updates, ours.Updates, stock.Updates},
		{"updates at most %g a day", l.updatesADay, ours.Updates, 1},
	} {
		if t.limit > 0 {
			r.AddTarget(name+": "+fmt.Sprintf(t.claim, t.limit), report.MetIf(t.ours <= t.limit*t.scale))
		}
	}
}
