package main

import (
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

func TestParseWrk(t *testing.T) {
	const clean = "  1200 requests in 3.00s, 1.30MB read\nRequests/sec: 400.00\n"
	const failing = clean + "  Socket errors: connect 1, read 20, write 300, timeout 4000\n  Non-2xx or 3xx responses: 50000\n"
	for output, want := range map[string]load{clean: {requests: 1200}, failing: {requests: 1200, failed: 54321}} {
		if got, err := parseWrk(output); got != want || err != nil {
			t.Errorf("got %+v, %v, want %+v", got, err, want)
		}
	}
	if _, err := parseWrk("  0 requests in 3.00s, 0.00B read\n"); err == nil {
		t.Error("a run without requests was accepted")
	}
}

func TestTargets(t *testing.T) {
	const met, missed, unjudged = report.Met, report.Missed, report.NotJudged
	full := &testbed{options: options{routes: targetRoutes, churn: 20 * time.Second}}
	small := &testbed{options: options{routes: 100}}
	costing := func(µs time.Duration) []load {
		return []load{{Span: usage.Span{CPU: µs * time.Microsecond}, requests: 1}}
	}
	moving := func(gibibytes float64) []transfer { return []transfer{{usage.Span{Wall: time.Second}, gibibytes}} }

	for name, c := range map[string]struct {
		report *report.Report
		want   []report.Outcome
	}{
		"requests just within": {
			full.requestsReport(map[role][]load{holdfast: costing(59), manyRoutes: costing(64), traefik: costing(100)}, map[role][]float64{holdfast: {99}, traefik: {100}}),
			[]report.Outcome{met, met, met},
		},
		"requests just over": {
			full.requestsReport(map[role][]load{holdfast: costing(61), manyRoutes: costing(68), traefik: costing(100)}, map[role][]float64{holdfast: {100}, traefik: {100}}),
			[]report.Outcome{missed, missed, missed},
		},
		"requests with few routes and no peer": {
			small.requestsReport(map[role][]load{holdfast: costing(1), manyRoutes: costing(1)}, map[role][]float64{holdfast: {1}}),
			[]report.Outcome{unjudged, unjudged, unjudged},
		},
		"passthrough just within": {
			full.passthroughReport(map[role][]transfer{holdfast: moving(9.1), haproxy: moving(10), splicing: moving(5)}), []report.Outcome{met},
		},
		"passthrough behind the faster HAProxy": {
			full.passthroughReport(map[role][]transfer{holdfast: moving(8.9), haproxy: moving(5), splicing: moving(10)}), []report.Outcome{missed},
		},
		"new routes just within": {full.newRouteReport(map[role][]float64{holdfast: {1, 30, 900}, manyRoutes: {250}}), []report.Outcome{met, met}},
		"new routes just over":   {full.newRouteReport(map[role][]float64{holdfast: {31}, manyRoutes: {251}}), []report.Outcome{missed, missed}},
		"churn without failure":  {full.churnReport(map[role]churn{holdfast: {podsUsed: 100}}), []report.Outcome{met}},
		"churn with one":         {full.churnReport(map[role]churn{holdfast: {load: load{failed: 1}, podsUsed: 100}}), []report.Outcome{missed}},
		"churn that passed by":   {full.churnReport(map[role]churn{holdfast: {podsUsed: 10}}), []report.Outcome{unjudged}},
	} {
		var got []report.Outcome
		for _, target := range c.report.Targets {
			got = append(got, target.Outcome)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
