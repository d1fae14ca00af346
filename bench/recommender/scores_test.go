package main

import (
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

func TestEachScoreTargetCanBeMissed(t *testing.T) {
	stock := backtest.Score{Samples: 1, Slack: 0.5, Overrun: 0.1}
	for figure, c := range map[string]struct {
		ours     backtest.Score
		reserved float64
	}{
		"nothing":  {backtest.Score{Samples: 1, Slack: 0.509, Overrun: 0.074, Changes: 1.5}, 1.05},
		"slack":    {backtest.Score{Samples: 1, Slack: 0.511}, 1},
		"overrun":  {backtest.Score{Samples: 1, Overrun: 0.076}, 1},
		"changes":  {backtest.Score{Samples: 1, Changes: 1.51}, 1},
		"reserved": {backtest.Score{Samples: 1}, 1.06},
	} {
		var r report.Report
		cpuLimits.judge(&r, "trace", c.ours, stock, c.reserved)
		for _, target := range r.Targets {
			if want := report.MetIf(!strings.Contains(target.Claim, figure)); target.Outcome != want {
				t.Errorf("with %s too high, %q is %s", figure, target.Claim, target.Outcome)
			}
		}
	}
}
