package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
)

// A result is what one turn measured.
type result struct {
	tally
	figure float64
	// rate is the right replies a second, or zero for a turn that makes no steady load.
	rate float64
	// inconclusive means that the turn did less than the row describes.
	inconclusive bool
}

// A table has a line for each row and peer.
type table struct {
	report.Report
	routes int
}

func newTable(o options) *table {
	return &table{routes: o.routes, Report: report.Report{
		Title:   fmt.Sprintf("The gateway: median and range of %d turns of %v; many routes are %d", o.rounds, o.turn, o.routes),
		Columns: []string{"Row", "Work", "holdfast", "Peer", "The peer's", "Ratio", "Target", "Replies a second", "Failed"},
	}}
}

// add judges a row. A peer without results did not run.
func (t *table) add(r row, results map[role][]result) {
	ours := results[r.subject()]
	// An error costs less than an answer, so a failure of either side spoils a comparison.
	judge := func(bound string, met bool, theirs []result) string {
		outcome := report.MetIf(met)
		switch {
		case sum(ours).failed > 0:
			outcome = report.Missed
		case len(theirs) == 0, sum(theirs).failed > 0, r.manyRoutes && t.routes < targetRoutes:
			outcome = report.NotJudged
		}
		t.AddTarget(r.name+", "+bound, outcome)
		return fmt.Sprintf("%s: %s", bound, outcome)
	}

	var targets []string
	if r.limit > 0 {
		targets = append(targets, judge(fmt.Sprint("at most ", r.limit), stats.Median(figures(ours)) <= r.limit, ours))
	}
	lines := len(t.Rows)
	for _, p := range r.peers {
		theirs := results[p.role]
		ratio, rateRatio := ratios(figures(ours), figures(theirs)), ratios(rates(ours), rates(theirs))
		if p.maxRatio > 0 {
			targets = append(targets, judge(fmt.Sprintf("at most %v x %s", p.maxRatio, p.role), len(theirs) > 0 && stats.Median(ratio) <= p.maxRatio, theirs))
		}
		if p.minRateRatio > 0 {
			bound := fmt.Sprintf("at least %v x the rate of %s", p.minRateRatio, p.role)
			targets = append(targets, judge(bound, len(theirs) > 0 && stats.Median(rateRatio) >= p.minRateRatio, theirs))
		}
		if len(theirs) > 0 {
			t.AddRow(r.name, r.work, spread(figures(ours)), string(p.role), spread(figures(theirs)), spread(ratio),
				strings.Join(targets, "; "), rateCell(ours, theirs), failedCell(ours, theirs))
			targets = nil
		}
	}
	if len(t.Rows) == lines {
		t.AddRow(r.name, r.work, spread(figures(ours)), "", "", "", strings.Join(targets, "; "), rateCell(ours), failedCell(ours))
	}

	if sum(ours).failed > 0 {
		t.AddTarget(r.name+", no request fails", report.Missed)
	} else if slices.ContainsFunc(ours, func(r result) bool { return r.inconclusive }) {
		t.AddTarget(r.name+", no request fails", report.NotJudged)
	}
}

func each[T any](results []result, of func(result) T) (values []T) {
	for _, r := range results {
		values = append(values, of(r))
	}
	return values
}

func figures(results []result) []float64 {
	return each(results, func(r result) float64 { return r.figure })
}

func rates(results []result) []float64 {
	return each(results, func(r result) float64 { return r.rate })
}

func sum(results []result) (total tally) {
	for _, r := range results {
		total.add(r.tally)
	}
	return total
}

// ratios compares within each round.
func ratios(ours, theirs []float64) (ratios []float64) {
	for i, their := range theirs {
		ratios = append(ratios, ours[i]/their)
	}
	return ratios
}

// spread shows the median and the range, so that the noise can be seen.
func spread(figures []float64) string {
	median, decimals := stats.Median(figures), 0
	for _, below := range []float64{10, 100} {
		if median < below {
			decimals++
		}
	}
	if len(figures) == 1 {
		return fmt.Sprintf("%.*f", decimals, median)
	}
	return fmt.Sprintf("%.*f (%.*f to %.*f)", decimals, median, decimals, slices.Min(figures), decimals, slices.Max(figures))
}

func rateCell(sides ...[]result) string {
	var cells []string
	for _, side := range sides {
		if rate := stats.Median(rates(side)); rate > 0 {
			cells = append(cells, strconv.Itoa(int(rate)))
		}
	}
	return strings.Join(cells, "; ")
}

func failedCell(sides ...[]result) string {
	var cells []string
	for _, side := range sides {
		total := sum(side)
		cells = append(cells, fmt.Sprintf("%d of %d", total.failed, total.failed+total.right))
	}
	return strings.Join(cells, "; ")
}
