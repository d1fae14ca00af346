package nodehold

import (
	"context"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// runWitness makes rounds of probes for as long as a node is late.
func (h *Hold) runWitness(ctx context.Context) {
	for {
		started := time.Now()
		h.mu.Lock()
		probes, probing, renewal := h.evaluator.rules.Probes(started), h.evaluator.rules.Probing(), h.evaluator.status.Renewal
		h.mu.Unlock()

		switch {
		case len(probes) > 0:
			results := witness.Round(ctx, h.dial, probes, hold.ProbeTimeout(renewal))
			if ctx.Err() != nil {
				return // those probes were cut short, and prove nothing
			}
			for _, r := range results {
				h.metrics.connections.WithLabelValues(r.Outcome.String()).Inc()
			}
			if h.hooks.Probed != nil {
				h.hooks.Probed(results)
			}
			h.mu.Lock()
			h.evaluator.rules.ObserveProbes(results, started)
			h.evaluator.evaluate(time.Now())
			h.mu.Unlock()
		case !probing:
			select {
			case <-h.wakeWitness:
			case <-ctx.Done():
			}
		}
		if worker.Sleep(ctx, time.Until(started.Add(hold.ProbeTimeout(renewal)/2))) != nil {
			return
		}
	}
}
