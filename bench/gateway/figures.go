package main

import (
	"fmt"
	"slices"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
)

func each[T any](results []T, figure func(T) float64) (figures []float64) {
	for _, result := range results {
		figures = append(figures, figure(result))
	}
	return figures
}

// spread shows the median and the range, so that the noise can be seen.
func spread(figures []float64, decimals int) string {
	return fmt.Sprintf("%.*f (%.*f to %.*f)", decimals, stats.Median(figures), decimals, slices.Min(figures), decimals, slices.Max(figures))
}

// judgeRatio adds a target on the median of the rounds' ratios of two figures. It is not judged if either is lacking.
func judgeRatio(r *report.Report, claim string, ours, theirs []float64, holds func(ratio float64) bool) {
	if len(ours) == 0 || len(theirs) == 0 {
		r.AddTarget(claim, report.NotJudged)
		return
	}
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	ratio := stats.Median(ratios)
	r.AddTarget(fmt.Sprintf("%s (%.2f x)", claim, ratio), report.MetIf(holds(ratio)))
}
