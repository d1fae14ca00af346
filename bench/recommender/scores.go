package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

// limits are the targets for one resource. Each is an upper limit.
type limits struct {
	resource string
	overrun  float64 // as a ratio to stock
	changes  float64 // a day
	reserved float64 // as a ratio to stock
}

// extraSlack is how far the slack of either resource may be above stock's.
const extraSlack = 0.01

var (
	cpuLimits    = limits{resource: "CPU", overrun: 0.75, changes: 1.5, reserved: 1.05}
	memoryLimits = limits{resource: "memory", overrun: 0.8, changes: 1, reserved: 1.2}
)

// runScores backtests every trace in the directory.
func runScores(ctx context.Context, opts options) (*report.Report, error) {
	if opts.traces == "" {
		return nil, errNoTraces
	}
	names, err := fs.Glob(os.DirFS(opts.traces), "*.csv.gz")
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no *.csv.gz", opts.traces)
	}
	r := &report.Report{
		Title:   "Requests against real usage",
		Columns: []string{"Trace", "Resource", "Recommender", "Slack", "Overrun", "Changes a day", "Reserved"},
	}
	for _, name := range names {
		s, err := backtestTrace(ctx, opts, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		trace := fmt.Sprintf("`%s`, %d workloads", name, s.Workloads)
		cpuLimits.judge(r, trace, s.Holdfast.CPU, s.Stock.CPU, s.Reserved.CPU)
		memoryLimits.judge(r, trace, s.Holdfast.Memory, s.Stock.Memory, s.Reserved.Memory)
	}
	return r, nil
}

func backtestTrace(ctx context.Context, opts options, name string) (backtest.Summary, error) {
	f, err := opts.open(name)
	if err != nil {
		return backtest.Summary{}, err
	}
	defer f.Close()
	return backtestCSV(ctx, f)
}

func (l limits) judge(r *report.Report, trace string, ours, stock backtest.Score, reserved float64) {
	cells := func(s backtest.Score, reserved float64) []string {
		return []string{fmt.Sprintf("%.1f%%", 100*s.Slack), fmt.Sprintf("%.2f%%", 100*s.Overrun), fmt.Sprintf("%.2f", s.Changes), fmt.Sprintf("%.2f", reserved)}
	}
	r.AddRow(append([]string{trace, l.resource, "holdfast"}, cells(ours, reserved)...)...)
	r.AddRow(append([]string{"", "", "stock"}, cells(stock, 1)...)...)

	target := func(claim string, limit float64, met bool) {
		outcome := report.MetIf(met)
		if ours.Samples == 0 {
			outcome = report.NotJudged
		}
		r.AddTarget(fmt.Sprintf("%s: %s "+claim, trace, l.resource, limit), outcome)
	}
	target("slack at most %g point above stock", 100*extraSlack, ours.Slack <= stock.Slack+extraSlack)
	target("overrun at most %g x stock", l.overrun, ours.Overrun <= l.overrun*stock.Overrun)
	target("changes at most %g a day", l.changes, ours.Changes <= l.changes)
	target("reserved at most %g x stock", l.reserved, reserved <= l.reserved)
}
