package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// upstreamFile has what the stock recommender recommends at the end of some workloads of
// upstreamTrace. Its columns are the workload, and then the target, the lower and the upper
// bound of CPU and of memory.
const (
	upstreamFile  = "upstream-final.csv"
	upstreamTrace = "spiky.csv.gz"
)

// runUpstream checks that the backtest feeds the stock model as its own recommender does.
func runUpstream(ctx context.Context, opts options) (*report.Report, error) {
	want, err := readUpstream(opts)
	if err != nil {
		return nil, err
	}
	f, err := opts.open(upstreamTrace)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	r := &report.Report{
		Title:   "The stock model against " + upstreamFile,
		Columns: []string{"Workload", "CPU target", "lower", "upper", "Memory target", "lower", "upper", "Equal"},
	}
	equal := 0
	err = eachSeries(ctx, f, func(s history.Series) error {
		if figures, ok := want[s.Name]; ok {
			got := stockFigures(s.Samples)
			same := slices.Equal(got, figures)
			if same {
				equal++
			}
			r.AddRow(slices.Concat([]string{s.Name}, got, []string{strconv.FormatBool(same)})...)
		}
		return nil
	})
	r.AddTarget(fmt.Sprintf("all %d workloads have exactly the recorded figures", len(want)), report.MetIf(equal == len(want)))
	return r, err
}

func readUpstream(opts options) (map[string][]string, error) {
	f, err := opts.open(upstreamFile)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, err
	}
	if len(rows) < 2 {
		return nil, fmt.Errorf("%s has no workload", upstreamFile)
	}
	figures := map[string][]string{}
	for _, row := range rows[1:] {
		figures[row[0]] = row[1:]
	}
	return figures, nil
}

func stockFigures(samples []sizing.Sample) (figures []string) {
	stock := backtest.NewStock(backtest.DefaultStock)
	for _, s := range samples {
		stock.Add(s)
	}
	r, _ := stock.Recommend()
	r = r.AtLeast(sizing.Floor)
	for _, amount := range []int64{r.Target.CPU, r.Lower.CPU, r.Upper.CPU, r.Target.Memory, r.Lower.Memory, r.Upper.Memory} {
		figures = append(figures, strconv.FormatInt(amount, 10))
	}
	return figures
}
