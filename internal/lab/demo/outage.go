// Package demo shows holdfast at work: two real clusters go through the same
// outage, and only one is protected. What it shows it reads from them.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	// The settings of a Gardener cluster.
	grace                = 40 * time.Second
	leaseDurationSeconds = 40

	nodeCount = 10
	// calm shows that both clusters serve before anything is done to them.
	calm         = 3 * time.Second
	readInterval = 500 * time.Millisecond
)

var nodeOptions = lab.NodeOptions{Count: nodeCount, LeaseDurationSeconds: leaseDurationSeconds}

// A schedule is how long a demo takes.
type schedule struct {
	// length gives the stock controller manager time to mark the last node.
	length time.Duration
	// limit leaves a few seconds of the promised time for the last reading and for cleaning up.
	limit time.Duration
}

var simulatedSchedule = schedule{length: grace + 15*time.Second, limit: 170 * time.Second}

// A protection is the part of holdfast that a demo is about.
type protection interface {
	// observe returns the steps taken since the last call, and what the protection
	// has changed and not yet put back.
	observe(context.Context) (steps, pending []string, err error)
}

// An outage is the story that the demos share.
type outage struct {
	schedule
	protected, unprotected *side
	protection             protection
	view                   *view
	// cutOff names what the sides' cut takes from the API server.
	cutOff string
	// powerLoss is nil if the story ends with the heal.
	powerLoss *powerLoss

	cutAt   time.Time // zero until then
	pending []string
}

// show tells the story once setUp has started both sides and the protection, and
// returns the verdict.
func show(ctx context.Context, out io.Writer, s schedule, setUp func(context.Context, *outage) error) error {
	o := &outage{schedule: s, view: newView(out), cutOff: "kubelets"}
	deadline := o.view.start.Add(o.limit)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(5*time.Second))
	defer cancel()

	if err := setUp(ctx, o); err != nil {
		return err
	}
	result, err := o.run(ctx, deadline)
	if err == nil && o.powerLoss != nil && result.verdict() == nil {
		err = o.losePower(ctx, deadline, &result)
	}
	o.view.close()
	if err != nil {
		return err
	}
	return result.conclude(out)
}

// startSides starts both clusters at once.
func (o *outage) startSides(ctx context.Context, start func(ctx context.Context, name string) (*side, error)) error {
	g, ctx := errgroup.WithContext(ctx)
	for name, s := range map[string]**side{protected: &o.protected, unprotected: &o.unprotected} {
		g.Go(func() (err error) {
			*s, err = start(ctx, name)
			return err
		})
	}
	return g.Wait()
}

// run cuts the kubelets off and heals them. It returns the comparison when all is
// as before, or at the deadline.
func (o *outage) run(ctx context.Context, deadline time.Time) (comparison, error) {
	o.view.say("A client sends requests to a Service in each cluster")
	if err := o.watch(ctx, time.Now().Add(calm), nil); err != nil {
		return comparison{}, err
	}

	o.cutAt = time.Now()
	if o.cutAt.Add(o.length).After(deadline) {
		return comparison{}, fmt.Errorf("the machine is too busy: the start left no time for an outage of %s", o.length)
	}
	for _, s := range o.sides() {
		if err := s.cut(s.victims...); err != nil {
			return comparison{}, err
		}
	}
	o.view.say(fmt.Sprintf("CUT: for %s, %d of the %d workers' %s do not reach their API server. All pods keep running",
		o.length, len(o.protected.victims), len(o.protected.nodes.Names()), o.cutOff))
	if err := o.watch(ctx, o.cutAt.Add(o.length), nil); err != nil {
		return comparison{}, err
	}

	for _, s := range o.sides() {
		if err := s.nodes.Heal(s.victims...); err != nil {
			return comparison{}, err
		}
	}
	o.view.say("HEAL: the " + o.cutOff + " reach their API servers again")
	err := o.watch(ctx, deadline, func() bool {
		return len(o.pending) == 0 && o.protected.record.whole() && o.unprotected.record.whole()
	})
	for _, s := range o.sides() {
		if err == nil {
			err = errors.Join(s.client.Stop(ctx), s.read(ctx, o.cutAt))
		}
	}
	return comparison{protected: o.protected.record, unprotected: o.unprotected.record, pending: o.pending}, err
}

// watch reads and shows the clusters until a time, or until done if that is not nil.
func (o *outage) watch(ctx context.Context, until time.Time, done func() bool) error {
	for {
		steps, pending, err := o.protection.observe(ctx)
		if err != nil {
			return err
		}
		o.pending = pending
		for _, step := range steps {
			o.view.say(step)
		}
		for _, s := range o.sides() {
			if err := s.read(ctx, o.cutAt); err != nil {
				return err
			}
		}
		o.view.show(o.protected.record, o.unprotected.record)

		if time.Now().After(until) || done != nil && done() {
			return nil
		}
		if !lab.Sleep(ctx, readInterval) {
			return context.Cause(ctx)
		}
	}
}

func (o *outage) sides() []*side { return []*side{o.protected, o.unprotected} }
