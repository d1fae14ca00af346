package host

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

// runPod is the program of every pod that Deploy's Deployments make.
func (h *Host) runPod(ctx context.Context, c fleet.Container) error {
	w := h.workload(c.Pod.Namespace, c.Pod.Labels[nameLabel])

	// A pod that is told to stop before it serves has nothing to linger for.
	starting, abandon := context.WithCancel(ctx)
	defer abandon()
	defer context.AfterFunc(wait.ContextForChannel(c.Stop), abandon)()

	if err := w.delay(starting, func(p Pace) time.Duration { return p.Start }); err != nil {
		return err
	}
	r, err := w.start(starting)
	if err != nil {
		return err
	}
	defer r.stop()
	c.Ready()

	select {
	case <-r.exited:
		return errors.New("the process exited")
	case <-starting.Done():
		return w.delay(ctx, func(p Pace) time.Duration { return p.Stop })
	}
}

// delay waits for one part of the pace, and minds changes to it.
func (w *workload) delay(ctx context.Context, part func(Pace) time.Duration) error {
	start := time.Now()
	for {
		pace, changed := w.currentPace()
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(part(pace) - time.Since(start)):
			return nil
		case <-changed:
		}
	}
}
