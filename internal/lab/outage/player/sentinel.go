package player

import (
	"cmp"
	"context"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/sentinellab"
)

func (c *Cluster) startSentinel(ctx context.Context) error {
	if c.opts.Setup != outage.Sentinel {
		return nil
	}
	setup, timings := c.scenario.Sentinel, c.opts.Timings
	opts := sentinellab.Options{Grace: timings.Grace, PartialTimeout: timings.Partial, MaxHold: cmp.Or(setup.MaxHold, outage.Span{P: 6}).At(timings)}
	for _, number := range setup.Writers {
		opts.WriterNodes = append(opts.WriterNodes, nodeName(number))
	}
	return c.simulated(func(f *fleet.Fleet) error {
		_, err := sentinellab.Install(ctx, c.tenant, f, opts)
		return err
	})
}
