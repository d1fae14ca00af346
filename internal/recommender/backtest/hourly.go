package backtest

import (
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// everyHour returns a request for each hour after the warm-up: the target that strictly
// earlier samples give.
func everyHour(samples []sizing.Sample, r recommender) (requests []Request) {
	next := samples[0].At.Add(WarmUp)
	for _, s := range samples {
		if !s.At.Before(next) {
			request := floored(r.Recommend()).Target
			for ; !s.At.Before(next); next = next.Add(time.Hour) {
				requests = append(requests, Request{At: next, Resources: request})
			}
		}
		r.Add(s)
	}
	return requests
}
