package sentinel

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
	"github.com/holdfast-k8s/holdfast/internal/kube/witness"
)

const (
	// maxSuspects is how many nodes are probed at once, each with some forty sockets.
	maxSuspects = 50
	// concurrentWrites is for each node.
	concurrentWrites = 16
)

// failOver runs on standbys too, so that a new leader knows since when a node has been silent.
func (w *Writer) failOver(ctx context.Context) {
	var rules hold.Failover
	for w.agents.silenceChanged.Wait(ctx, hold.PeerInterval) == nil {
		observed := w.agents.observations()
		suspects := rules.Suspects(observed, time.Now())
		if len(suspects) == 0 || w.role() != nodehold.Leader {
			continue
		}
		if len(suspects) > maxSuspects {
			suspects = suspects[:maxSuspects]
			w.agents.silenceChanged.Send()
		}

		targets := w.caches.ReadTargets()
		c := hold.Confirmation{Probes: append(hold.ConfirmingProbes(targets, suspects), w.agents.controls(observed)...), Pods: targets.Pods}
		c.Silent = witness.Silent(ctx, w.net.Dial, c.Probes, hold.ConfirmSilence)
		if ctx.Err() != nil || w.role() != nodehold.Leader {
			continue
		}
		c.Observations, c.RenewedAt = w.agents.observations(), w.caches.renewals.of(suspects)

		var wg sync.WaitGroup
		var mu sync.Mutex
		for node, down := range rules.Decide(suspects, c, time.Now()) {
			wg.Go(func() {
				failed := w.removeEndpoints(ctx, node, down.Remove)
				w.reportFailover(klog.FromContext(ctx), node, down, failed)
				if failed > 0 {
					mu.Lock()
					defer mu.Unlock()
					rules.Retry(node)
				}
			})
		}
		wg.Wait()
	}
}

// removeEndpoints returns the number of pods for which it failed.
func (w *Writer) removeEndpoints(ctx context.Context, node string, ids []string) int {
	if w.cfg.ObserveOnly {
		return 0
	}
	// After that long the verdict is out of date.
	ctx, cancel := context.WithTimeout(ctx, w.cfg.period()/2)
	defer cancel()
	var failed atomic.Int32
	var writes errgroup.Group
	writes.SetLimit(concurrentWrites)
	for _, pod := range w.caches.PodsOn(node) {
		if !slices.Contains(ids, string(pod.UID)) {
			continue
		}
		writes.Go(func() error {
			err := nodehold.FailOver(ctx, w.clients.failover, pod)
			if err == nil || apierrors.IsNotFound(err) {
				return nil
			}
			failed.Add(1)
			return err
		})
	}
	if err := writes.Wait(); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot remove a dead node's endpoints", "node", node, "pods", failed.Load())
	}
	return int(failed.Load())
}
