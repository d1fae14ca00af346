package main

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

// samplesCosting returns samples in the benchmark's order, all of whose figures are in
// proportion to the given numbers.
func samplesCosting(costs ...int64) (samples []sample) {
	for i := range costs {
		d := time.Duration(costs[i]) * time.Second
		samples = append(samples, sample{program: programs[i%len(programs)], rest: usage.Span{Wall: time.Minute, CPU: d}, rollout: usage.Span{Wall: d, CPU: d}, peakRSS: costs[i] << 20})
	}
	return samples
}

func TestCostReport(t *testing.T) {
	for _, c := range []struct {
		name  string
		costs []int64
		ratio string
		want  report.Outcome
	}{
		{"cheaper", []int64{100, 80, 100, 80}, "0.800", report.Met},
		{"just within", []int64{100, 103, 100, 105}, "1.040", report.Met},
		{"just over", []int64{100, 105, 100, 107}, "1.060", report.Missed},
		{"a slow round falls on both", []int64{100, 100, 140, 140}, "1.000", report.Met},
		{"noise is no excuse", []int64{50, 110, 150, 110}, "1.100", report.Missed},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := costReport(options{}, samplesCosting(c.costs...))
			if got := r.Rows[len(r.Rows)-1][2:]; !slices.Equal(got, slices.Repeat([]string{c.ratio}, len(figures))) {
				t.Errorf("the ratios are %v, want %s", got, c.ratio)
			}
			for _, target := range r.Targets {
				if target.Outcome != c.want {
					t.Errorf("%s: %s, want %s", target.Claim, target.Outcome, c.want)
				}
			}
		})
	}
}

func TestFigures(t *testing.T) {
	r := costReport(options{}, []sample{{
		round:   1,
		program: stock,
		rest:    usage.Span{Wall: 30 * time.Second, CPU: 200 * time.Millisecond},
		rollout: usage.Span{Wall: 90 * time.Second, CPU: 12 * time.Second},
		peakRSS: 300 << 20,
	}})
	if want := []string{"1", "stock", "400 ms", "12.00 s", "90.0 s", "300 MiB"}; !slices.Equal(r.Rows[0], want) {
		t.Errorf("got %q, want %q", r.Rows[0], want)
	}
}
