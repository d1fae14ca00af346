package demo

import (
	"context"
	"fmt"
	"io"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// Prober shows two tenants of one host, of which only one is enrolled with the
// prober. It returns nil if that one lost no request, the other did, and the
// dependents are back.
func Prober(ctx context.Context, l *lab.Lab, out io.Writer) error {
	return show(ctx, out, simulatedSchedule, func(ctx context.Context, o *outage) error { return setUpProber(ctx, l, o) })
}

func setUpProber(ctx context.Context, l *lab.Lab, o *outage) error {
	o.view.say("Starting a host cluster: etcd, API server, controller manager, scheduler")
	h, err := host.Start(ctx, l, "host")
	if err != nil {
		return err
	}

	o.view.say(fmt.Sprintf("Starting two tenants of %d nodes, with their controller managers in the host", nodeCount))
	err = o.startSides(ctx, func(ctx context.Context, name string) (*side, error) {
		t, err := h.StartTenant(ctx, name, lab.ControllerManagerOptions{Grace: grace}, fleet.Simulated, nodeOptions)
		if err != nil {
			return nil, err
		}
		if name == protected {
			if err := t.Enrol(ctx); err != nil {
				return nil, err
			}
		}
		return newSide(ctx, t.Cluster, t.Nodes)
	})
	if err != nil {
		return err
	}

	o.view.say("Starting holdfast prober, for the protected tenant only")
	o.protection, err = startProber(ctx, h)
	return err
}
