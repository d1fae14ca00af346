package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// sentinelSchedule has a cut that outlasts the grace of 50 s, and the two checks that the stock
// controller manager can need beyond it.
var sentinelSchedule = schedule{length: 65 * time.Second, limit: 405 * time.Second}

// Sentinel shows two kubeadm clusters of real nodes under the stock controller manager, of
// which one has the chart's sentinel. Most workers are cut off and healed, and then one loses
// power. It returns nil if only the other cluster lost requests in the cut, the hold has
// ended, and the dead node's endpoints went within failoverLimit.
func Sentinel(ctx context.Context, l *lab.Lab, out io.Writer, failoverLimit time.Duration) error {
	return showReal(ctx, l, out, sentinelSchedule, func(ctx context.Context, o *outage) error {
		o.view.say(fmt.Sprintf("Both keep the stock controller manager. The %s one gets `helm install --set sentinel.enabled=true`", protected))
		var sentinel *realnodes.Sentinel
		err := o.startSides(ctx, func(ctx context.Context, name string) (*side, error) {
			s, cluster, err := startRealSide(ctx, l, name, lab.ControllerManagerOptions{})
			if err != nil {
				return nil, err
			}
			s.cut = func(names ...string) error {
				return cluster.Nodes.CutClients(realnodes.Silence, []realnodes.Client{realnodes.Kubelets, realnodes.Pods}, names...)
			}
			if name == protected {
				sentinel, err = installOnVictims(ctx, cluster, s.victims)
			}
			return s, err
		})
		if err != nil {
			return err
		}
		o.view.say("The sentinel's writers all run on the workers that will be cut off")
		o.cutOff = "kubelets and pods"
		o.protection = &sentinelHold{hold: newHold(o.protected.cluster, "sentinel", realnodes.SentinelNamespace, wire.LeaseName), sentinel: sentinel}
		o.powerLoss = &powerLoss{limit: failoverLimit, candidates: sentinel.WithoutLeader}
		return nil
	})
}

// installOnVictims cordons the other nodes meanwhile. A writer there would make the cut easy.
func installOnVictims(ctx context.Context, cluster *realnodes.Kubeadm, victims []string) (*realnodes.Sentinel, error) {
	others := slices.DeleteFunc(append(cluster.Nodes.Names(), realnodes.ControlPlaneNode), func(name string) bool { return slices.Contains(victims, name) })
	if err := cluster.Cordon(ctx, true, others...); err != nil {
		return nil, err
	}
	sentinel, err := cluster.InstallSentinel(ctx)
	return sentinel, errors.Join(err, cluster.Cordon(ctx, false, others...))
}

// A sentinelHold also tells by which way the leading writer reaches the API server.
type sentinelHold struct {
	*hold
	sentinel *realnodes.Sentinel
	relayed  bool
}

func (h *sentinelHold) observe(ctx context.Context) (steps, pending []string, err error) {
	if steps, pending, err = h.hold.observe(ctx); err != nil {
		return nil, nil, err
	}
	// For a moment there may be no leader to ask.
	if relayed, err := h.sentinel.LeaderMetric(ctx, "relayed"); err == nil && h.relayed != (relayed > 0) {
		h.relayed = relayed > 0
		way := "directly again"
		if h.relayed {
			way = "through an agent"
		}
		steps = append(steps, "sentinel: the leading writer reaches the API server "+way)
	}
	if len(pending) == 0 {
		if err := h.sentinel.Check(ctx); err != nil {
			pending = []string{fmt.Sprintf("the sentinel (%v)", err)}
		}
	}
	return steps, pending, nil
}
