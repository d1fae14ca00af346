package main

import (
	"fmt"
	"strconv"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
)

// targetRatio is the most that holdfast may cost, as a multiple of the stock one.
const targetRatio = 1.05

// From manyReleases Helm releases, its memory may be at most trimmedRatio of the stock one's.
const (
	manyReleases = 2000
	trimmedRatio = 0.5
	memoryFigure = "Peak memory"
)

// A figure is one cost of a sample.
type figure struct {
	name, format string
	of           func(sample) float64
}

// CPU is judged at rest and at work apart, or the rollout would hide the rest.
var figures = []figure{
	{"CPU a minute at rest", "%.0f ms", func(t sample) float64 { return t.rest.CPU.Seconds() * 1000 / t.rest.Wall.Minutes() }},
	{"CPU for the rollout", "%.2f s", func(t sample) float64 { return t.rollout.CPU.Seconds() }},
	{"Rollout time", "%.1f s", func(t sample) float64 { return t.rollout.Wall.Seconds() }},
	{memoryFigure, "%.0f MiB", func(t sample) float64 { return float64(t.peakRSS) / (1 << 20) }},
}

// values are one figure from each of a program's samples.
type values []float64

func (f figure) values(samples []sample, p program) (s values) {
	for _, t := range samples {
		if t.program == p {
			s = append(s, f.of(t))
		}
	}
	return s
}

func (s values) mean() float64 {
	var sum float64
	for _, v := range s {
		sum += v
	}
	return sum / float64(len(s))
}

func costReport(opts options, samples []sample) *report.Report {
	r := &report.Report{
		Title:   fmt.Sprintf("%d nodes and %d pods, with --kube-api-qps=%d and %v at rest", opts.nodes, opts.pods, opts.qps, opts.window),
		Columns: []string{"Round", "Program"},
	}
	if opts.releases > 0 {
		r.Title += fmt.Sprintf(", and %d Helm releases of %d KiB", opts.releases, opts.releaseKiB)
	}
	addRow := func(label, name string, cell func(figure) string) {
		row := []string{label, name}
		for _, f := range figures {
			row = append(row, cell(f))
		}
		r.AddRow(row...)
	}
	ratio := func(f figure) float64 { return f.values(samples, holdfast).mean() / f.values(samples, stock).mean() }

	for _, t := range samples {
		addRow(strconv.Itoa(t.round), string(t.program), func(f figure) string { return fmt.Sprintf(f.format, f.of(t)) })
	}
	addRow("Ratio of the means", "holdfast / stock", func(f figure) string { return fmt.Sprintf("%.3f", ratio(f)) })
	for _, f := range figures {
		r.Columns = append(r.Columns, f.name)
		target := targetRatio
		if f.name == memoryFigure && opts.releases >= manyReleases {
			target = trimmedRatio
		}
		r.AddTarget(fmt.Sprintf("%s is at most %v times the stock one's", f.name, target), report.MetIf(ratio(f) <= target))
	}
	return r
}
