package player

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// Do implements [outage.Cluster].
func (c *Cluster) Do(ctx context.Context, action outage.Step) error {
	var names []string
	for _, number := range action.Nodes {
		names = append(names, nodeName(number))
	}
	switch action.Verb {
	case outage.Kill, outage.Reboot, outage.StopPod, outage.ResumePod, outage.Drain:
		// The next observation must not rest on answers from before.
		defer c.caller.forget()
	default:
	}

	switch action.Verb {
	case outage.Cut:
		return c.access.fault(c.nodes.Cut, names)
	case outage.Hang:
		return c.access.fault(c.nodes.Hang, names)
	case outage.Isolate:
		return c.access.fault(c.nodes.Isolate, names)
	case outage.Heal:
		return c.access.heal(names)
	case outage.Kill:
		return c.nodes.Kill(names...)
	case outage.Reboot:
		return c.nodes.Reboot(names...)
	case outage.Skew:
		return c.simulated(func(f *fleet.Fleet) error { return f.SetSkew(action.Span.At(c.opts.Timings), names...) })
	case outage.StopPod:
		return c.stopPods(ctx, names)
	case outage.ResumePod:
		return c.resumePods(ctx, names)
	case outage.Drain:
		return c.drain(ctx, names)
	case outage.TaintForDeletion:
		return c.taint(ctx, "ToBeDeletedByClusterAutoscaler", names...)
	case outage.ExpireCertificates:
		return c.expireCertificates(ctx, names)
	case outage.Join:
		return c.join(ctx, action.Count)

	case outage.StopAPIServer:
		c.stopAPIServer()
		return nil
	case outage.StartAPIServer:
		return c.startAPIServer(ctx)
	case outage.StopEtcd:
		return c.stopEtcd()
	case outage.StartEtcd:
		return c.startEtcd(ctx)
	case outage.RestartManager:
		c.restartManager()
		return nil
	case outage.BlockRoute, outage.UnblockRoute:
		return c.setUnrouted(action.Verb == outage.BlockRoute)

	case outage.Scale:
		return c.scale(ctx, action.Count)
	case outage.Roll:
		return c.rollOut(ctx, appsv1.RollingUpdateDeploymentStrategyType)
	case outage.Recreate:
		return c.rollOut(ctx, appsv1.RecreateDeploymentStrategyType)
	case outage.Autoscale:
		return c.autoscale(ctx, action.Count)

	default:
		if c.prober == nil {
			return errors.ErrUnsupported
		}
		return c.prober.do(ctx, action.Verb)
	}
}
