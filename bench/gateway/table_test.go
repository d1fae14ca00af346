package main

import (
	"slices"
	"testing"

	"github.com/holdfast-k8s/holdfast/bench/internal/report"
)

func TestTargets(t *testing.T) {
	const met, missed, unjudged = report.Met, report.Missed, report.NotJudged
	type results = map[role][]result
	costing := func(figures ...float64) (results []result) {
		for _, figure := range figures {
			results = append(results, result{figure: figure})
		}
		return results
	}
	moving := func(rate float64) []result { return []result{{figure: 1, rate: rate}} }
	failing := []result{{figure: 100, tally: tally{failed: 1}}}

	for name, c := range map[string]struct {
		row     string
		routes  int
		results results
		want    []report.Outcome
	}{
		"a ratio just within":       {"http1", 0, results{holdfast: costing(129), haproxy: costing(100), traefik: costing(220)}, []report.Outcome{met, met}},
		"a ratio just over":         {"http1", 0, results{holdfast: costing(131), haproxy: costing(100), traefik: costing(215)}, []report.Outcome{missed, missed}},
		"ratios within rounds":      {"http2", 0, results{holdfast: costing(19, 190, 900), haproxy: costing(10, 100, 10)}, []report.Outcome{met}},
		"no peer":                   {"http1", 0, results{holdfast: costing(1)}, []report.Outcome{unjudged, unjudged}},
		"cheap, with a failure":     {"grpc", 0, results{holdfast: failing, haproxy: costing(100)}, []report.Outcome{missed, missed}},
		"a peer with a failure":     {"grpc", 0, results{holdfast: costing(100), haproxy: failing}, []report.Outcome{unjudged}},
		"a failure without target":  {"upload", 0, results{holdfast: failing}, []report.Outcome{missed}},
		"behind the faster HAProxy": {"sni", 0, results{holdfast: moving(8.9), haproxy: moving(5), splicing: moving(10)}, []report.Outcome{met, missed}},
		"a limit just within":       {"routes-new", targetRoutes, results{holdfastManyRoutes: costing(1, 15, 900)}, []report.Outcome{met}},
		"a limit just over":         {"routes-new", targetRoutes, results{holdfastManyRoutes: costing(16)}, []report.Outcome{missed}},
		"too few routes":            {"routes-new", 100, results{holdfastManyRoutes: costing(1)}, []report.Outcome{unjudged}},
		"churn that passed by":      {"churn", 0, results{holdfast: {{inconclusive: true}}}, []report.Outcome{unjudged}},
	} {
		selected, err := selectRows([]string{c.row})
		if err != nil {
			t.Fatal(err)
		}
		table := newTable(options{routes: c.routes})
		table.add(selected[0], c.results)
		var got []report.Outcome
		for _, target := range table.Targets {
			got = append(got, target.Outcome)
		}
		if !slices.Equal(got, c.want) || len(table.Rows) == 0 {
			t.Errorf("%s: got %v, want %v, in\n%s", name, got, c.want, table.Markdown())
		}
	}
}

func TestSelectRows(t *testing.T) {
	selected, err := selectRows([]string{"sni", "http?"})
	var names []string
	for _, r := range selected {
		names = append(names, r.name)
	}
	if want := []string{"http1", "http2", "sni"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %v, %v, want %v", names, err, want)
	}
	if _, err := selectRows([]string{"http1", "http3"}); err == nil {
		t.Error("a name that no row has was accepted")
	}
}
