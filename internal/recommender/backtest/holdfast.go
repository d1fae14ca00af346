package backtest

import (
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// holdfast recommends what holdfast's recommender would publish, with its default flags.
type holdfast struct{ advice.Case }

func newHoldfast(mode Mode) *holdfast {
	policy := advice.Settings{}.Policy("", nil, nil)
	return &holdfast{advice.Case{Model: new(sizing.Model), Policy: policy, Floor: sizing.Floor, InPlace: mode == InPlace}}
}

func (h *holdfast) Add(s sizing.Sample) { h.Model.Add(s) }

func (h *holdfast) Recommend() (sizing.Recommendation, sizing.Known) {
	h.Published = h.Decide()
	cpu, memory := h.Published.CPU, h.Published.Memory
	return sizing.Recommendation{
		Lower:  sizing.Resources{CPU: cpu.Lower, Memory: memory.Lower},
		Target: sizing.Resources{CPU: cpu.Target, Memory: memory.Target},
		Upper:  sizing.Resources{CPU: cpu.Upper, Memory: memory.Upper},
	}, sizing.Known{CPU: cpu.Target > 0, Memory: memory.Target > 0}
}
