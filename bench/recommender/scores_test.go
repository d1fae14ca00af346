package main

import (
	"strings"
	"testing"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
)

func TestEachScoreTargetCanBeMissed(t *testing.T) {
	l := limits{extraSlack: -0.05, cpuOverrun: 0.5, memoryOverrun: 0.7, cpuReserved: 0.75, memoryReserved: 1.1, updates: 2, updatesADay: 24}
	for figure, spoil := range map[string]func(*backtest.Summary){
		"nothing":                   func(*backtest.Summary) {},
		"CPU slack":                 func(s *backtest.Summary) { s.Holdfast.CPU.Slack = 0.451 },
		"CPU overrun":               func(s *backtest.Summary) { s.Holdfast.CPU.Overrun = 0.051 },
		"memory overrun":            func(s *backtest.Summary) { s.Holdfast.Memory.Overrun = 0.071 },
		"CPU reserved":              func(s *backtest.Summary) { s.Reserved.CPU = 0.76 },
		"memory reserved":           func(s *backtest.Summary) { s.Reserved.Memory = 1.11 },
		"updates at most 2 x stock": func(s *backtest.Summary) { s.Stock.Updates = 11 },
		"a day":                     func(s *backtest.Summary) { s.Holdfast.Updates = 24.1 },
	} {
		s := backtest.Summary{
			Holdfast: backtest.Scores{CPU: backtest.Score{Slack: 0.449, Overrun: 0.049}, Memory: backtest.Score{Overrun: 0.069}, Updates: 24},
			Stock:    backtest.Scores{CPU: backtest.Score{Slack: 0.5, Overrun: 0.1}, Memory: backtest.Score{Overrun: 0.1}, Updates: 13},
			Reserved: backtest.Reserved{CPU: 0.75, Memory: 1.1},
		}
		spoil(&s)
		var r report.Report
		l.judge(&r, "trace", s)
		for _, target := range r.Targets {
			if want := report.MetIf(!strings.Contains(target.Claim, figure)); target.Outcome != want {
				t.Errorf("with %s too high, %q is %s", figure, target.Claim, target.Outcome)
			}
		}
	}
}
