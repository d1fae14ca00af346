package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
)

// requests are counted by kind: a verb, and a resource or a path.
type requests map[string]int

func (r requests) total() (n int) {
	for _, count := range r {
		n += count
	}
	return n
}

// extra reports whether a count over some windows exceeds the stock one's. A window's
// edge can fall on either side of a periodic request, so one more in each window
// is the same rate. That excuses nothing that the stock one never asks for.
func extra(count, stockCount, windows int) bool {
	if stockCount == 0 {
		return count > 0
	}
	return count > stockCount+windows
}

func requestReport(opts options, samples []sample) *report.Report {
	r := &report.Report{Title: fmt.Sprintf("API requests at rest, in each window of %v", opts.window), Columns: []string{"Request"}}
	sums, all := map[program]requests{stock: {}, holdfast: {}}, requests{}
	for _, t := range samples {
		r.Columns = append(r.Columns, fmt.Sprintf("%d: %s", t.round, t.program))
		for kind, n := range t.requests {
			sums[t.program][kind] += n
			all[kind] += n
		}
	}

	none := true
	for _, kind := range slices.Sorted(maps.Keys(all)) {
		row := []string{"`" + kind + "`"}
		if extra(sums[holdfast][kind], sums[stock][kind], opts.rounds) {
			row[0] += " **extra**"
			none = false
		}
		for _, t := range samples {
			row = append(row, strconv.Itoa(t.requests[kind]))
		}
		r.AddRow(row...)
	}
	r.AddTarget("holdfast makes no kind of request that the stock one does not, and no more of any, give or take one at a window's edge", report.MetIf(none))
	return r
}
