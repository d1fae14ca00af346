package simulator_test

import (
	"fmt"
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
