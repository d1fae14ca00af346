package simulator

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

func parse(t *testing.T, text string) History {
	t.Helper()
	scenario, err := outage.Parse(t.Name(), strings.ReplaceAll(text, ";", "\n"))
	if err != nil {
		t.Fatal(err)
	}
	return History{scenario, scenario.Setups[len(scenario.Setups)-1], outage.ShortTimings()}
}

// impostor checks a cluster that passes for the history's setup, and is not.
func impostor(setup outage.Setup, change func(*outage.Timings)) func(History) (Report, error) {
	return func(h History) (Report, error) {
		timings := h.Timings
		change(&timings)
		run := New(h.Layout, setup, timings)
		run.setup = h.Setup
		return check(h, run)
	}
}

func TestCheckFindsBrokenPromises(t *testing.T) {
	var (
		stock   = impostor(outage.Stock, func(*outage.Timings) {})
		hasty   = impostor(outage.Stock, func(t *outage.Timings) { t.Grace /= 2 })
		slow    = impostor(outage.Manager, func(t *outage.Timings) { t.Grace *= 3 })
		endless = impostor(outage.NoRoute, func(t *outage.Timings) { t.Partial = time.Hour })
	)
	// The waits are in R, which no impostor changes.
	for promise, c := range map[Promise]struct {
		history string
		check   func(History) (Report, error)
	}{
		KeepsEndpoint:    {"setups manager; nodes 4; cut 0; wait 8R", stock},
		NoWorseThanStock: {"setups no-route; nodes 4; cut 0; wait 8R", hasty},
		RemovesAsStock:   {"setups manager; nodes 4; kill 0; wait 8R", slow},
		RemovesInHold:    {"setups manager; nodes 4; cut all; wait 5R; kill 0; wait 8R", slow},
		HoldEnds:         {"setups no-route; nodes 4; kill 0-2; wait 36R", endless},
	} {
		h := parse(t, c.history)
		if report, err := Check(h); err != nil || len(report.Violations) > 0 {
			t.Errorf("%q under holdfast: %v, %v", c.history, report.Violations, err)
		}
		report, err := c.check(h)
		if err != nil || !slices.ContainsFunc(report.Violations, func(v Violation) bool { return v.Promise == promise }) {
			t.Errorf("%q does not break %q: %v, %v", c.history, promise, report.Violations, err)
		}
	}
}

func TestShrink(t *testing.T) {
	h := parse(t, `setups stock manager; nodes 9; zones 3; pods 2; control-plane 3
		skew 4 1m; wait 1.37R; hang-pod 2; wait 0.2R; cut 3-7; wait G+1.83R; kill 1; wait 2.5R`)
	stock := impostor(outage.Stock, func(*outage.Timings) {})
	f := shrink(Failure{h, Violation{Promise: KeepsEndpoint}}, stock)
	if f.Layout != (outage.Layout{Workers: 1, PodsPerNode: 1}) || len(f.Steps) != 2 || f.Steps[0].Verb != outage.Cut {
		t.Errorf("want one node, a cut and a wait:\n%s", f)
	}

	report, err := stock(parse(t, strings.ReplaceAll(f.String(), ";", ",")))
	if err != nil || !slices.Contains(report.Violations, f.Violation) {
		t.Errorf("the file gives %v, %v:\n%s", report.Violations, err, f)
	}
}

// Package hold ranges over maps, and must not let their order decide anything.
func TestHistoriesRepeat(t *testing.T) {
	for number := range uint64(100) {
		var runs [2][]periods
		for i := range runs {
			h := Draw(1, number)
			run := New(h.Layout, h.Setup, h.Timings)
			if _, err := check(h, run); err != nil {
				t.Fatal(err)
			}
			runs[i] = append(runs[i], run.managerRuns)
			for _, p := range run.allPods {
				runs[i] = append(runs[i], p.listed)
			}
		}
		if !reflect.DeepEqual(runs[0], runs[1]) {
			t.Errorf("history %d went two ways:\n%v\n%v", number, runs[0], runs[1])
		}
	}
}

func TestSearchChecksEachHistoryOnce(t *testing.T) {
	const histories = 50
	var want Tally
	for number := range uint64(histories) {
		report, err := Check(Draw(1, number))
		if err != nil {
			t.Fatal(err)
		}
		want.Add(report.Tally)
	}
	if got, err := Search(t.Context(), 1, histories); err != nil || got.Histories != histories || got.Tally != want {
		t.Errorf("got %+v, %v, want %+v", got, err, want)
	}
}
