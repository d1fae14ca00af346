package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
)

// Prober shows two tenants of one host, of which only one is enrolled with the
// prober. It returns nil if that one lost no request, the other did, and the
// dependents are back.
func Prober(ctx context.Context, l *lab.Lab, out io.Writer) error {
	o := &outage{view: newView(out)}
	deadline := o.view.start.Add(timeLimit)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(5*time.Second))
	defer cancel()

	if err := setUpProber(ctx, l, o); err != nil {
		return err
	}
	result, err := o.run(ctx, deadline)
	o.view.close()
	if err != nil {
		return err
	}
	return result.conclude(out)
}

func setUpProber(ctx context.Context, l *lab.Lab, o *outage) error {
	o.view.say("Starting a host cluster: etcd, API server, controller manager, scheduler")
	h, err := host.Start(ctx, l, "host")
	if err != nil {
		return err
	}

	o.view.say(fmt.Sprintf("Starting two tenants of %d nodes, with their controller managers in the host", nodeCount))
	g, starting := errgroup.WithContext(ctx)
	for name, s := range map[string]**side{protected: &o.protected, unprotected: &o.unprotected} {
		g.Go(func() error {
			t, err := h.StartTenant(starting, name, lab.ControllerManagerOptions{Grace: grace},
				fleet.Options{Count: nodeCount, LeaseDurationSeconds: leaseDurationSeconds})
			if err != nil {
				return err
			}
			if name == protected {
				if err := t.Enrol(starting); err != nil {
					return err
				}
			}
			*s, err = newSide(starting, t.Cluster, t.Nodes)
			return err
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}

	o.view.say("Starting holdfast prober, for the protected tenant only")
	o.protection, err = startProber(ctx, h)
	return err
}
