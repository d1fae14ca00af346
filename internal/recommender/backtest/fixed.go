package backtest

import "github.com/holdfast-k8s/holdfast/internal/recommender/sizing"

// Fixed scores a request that never changes, over the time that Run scores. Run must
// accept the samples. An amount may be sizing.Missing.
func Fixed(samples []sizing.Sample, request sizing.Resources) Outcome {
	requests := []Request{{At: samples[0].At.Add(WarmUp), Resources: request}}
	return Outcome{Scores: score(samples, requests), Requests: requests}
}
