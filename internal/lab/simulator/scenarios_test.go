// A simulation has one goroutine, so the race detector would only slow it down.
//go:build !race

package simulator_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/simulator"
)

func TestScenarios(t *testing.T) {
	scenarios, err := outage.Scenarios()
	if err != nil {
		t.Fatal(err)
	}
	for _, scenario := range scenarios {
		if testing.Short() && scenario.Workers > 100 {
			continue // It takes seconds.
		}
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			play(t, scenario)
		})
	}
}

// play runs a scenario's own checks under each of its setups, at all timings.
func play(t *testing.T, scenario outage.Scenario) {
	t.Helper()
	for _, setup := range scenario.Setups {
		if setup == outage.Sentinel {
			continue // It has no model.
		}
		for _, timings := range simulator.AllTimings() {
			result, err := outage.Play(t.Context(), simulator.New(scenario.Layout, setup, timings), scenario, setup, timings)
			if err != nil {
				t.Fatal(err)
			}
			failures := result.Wrong
			if setup == outage.Stock { // It gets most outages wrong, and the model must do so in the same way.
				failures = result.Unexpected
			}
			for _, failure := range failures {
				t.Errorf("%s, G = %s: %s", setup, timings.Grace, failure)
			}
		}
	}
}

func TestHistories(t *testing.T) {
	histories := 8000
	if testing.Short() {
		histories = 2000
	}
	sum, err := simulator.Search(t.Context(), 1, histories)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range sum.Examples(2) {
		t.Errorf("%s, shrunk:\n%s", f.Name, f)
	}

	// The checks must not pass for lack of anything to check, or by their exemptions.
	exercised, exempted := 0, 0
	for promise := range simulator.Promises {
		n := sum.Exercised[promise]
		if exercised += n; n < histories/100 {
			t.Errorf("%q was at stake only %d times in %d histories", promise, n, histories)
		}
	}
	for exemption := range simulator.Exemptions {
		if exemption != simulator.HandedBack {
			exempted += sum.Exempted[exemption]
		}
	}
	if n := sum.Exempted[simulator.HandedBack]; n < histories/100 || n > histories/10 {
		t.Errorf("%d pods were handed back in %d histories", n, histories)
	}
	if exempted > exercised/200 {
		t.Errorf("the other exemptions were granted %d times, while promises were at stake %d times", exempted, exercised)
	}
}

// The files in testdata are shrunk histories, and outages that the lab cannot play.
// Each must keep the promises, and pass its own checks.
func TestFiles(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no files")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			scenario, err := outage.Parse(file, string(text))
			if err != nil {
				t.Fatal(err)
			}
			play(t, scenario)
			failures, err := simulator.Replay(scenario)
			if err != nil {
				t.Fatal(err)
			}
			for _, f := range failures {
				t.Errorf("%s, G = %s: %s", f.Setup, f.Timings.Grace, f.Violation)
			}
		})
	}
}
