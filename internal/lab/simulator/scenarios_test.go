// A simulation has one goroutine, so the race detector would only slow it down.
//go:build !race

package simulator_test

import (
	"fmt"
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
		for _, setup := range scenario.Setups {
			for _, timings := range simulator.AllTimings() {
				t.Run(fmt.Sprintf("%s/%s/G=%s", scenario.Name, setup, timings.Grace), func(t *testing.T) {
					if testing.Short() && scenario.Workers > 100 {
						t.Skip("it takes seconds")
					}
					t.Parallel()
					result, err := outage.Play(t.Context(), simulator.New(scenario.Layout, setup, timings), scenario, setup, timings)
					if err != nil {
						t.Fatal(err)
					}
					for _, failure := range result.Unexpected {
						t.Errorf("the model of stock differs from the real one: %s", failure)
					}
					// Stock gets most outages wrong.
					if setup != outage.Stock {
						for _, failure := range result.Wrong {
							t.Error(failure)
						}
					}
				})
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

// Each file in testdata is a shrunk history that once broke a promise.
func TestRegressions(t *testing.T) {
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
