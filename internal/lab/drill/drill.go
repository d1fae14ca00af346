// Package drill runs all of holdfast's parts together under random faults, and
// checks throughout that they keep their promises.
//
// A drill has two phases, with a rest after each. In the first, leaders are killed.
// In the second they are only frozen, so that the same processes live through all
// its faults, and what they have gained between the two rests is a leak.
package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	// firstPhase is the share of the drill in which leaders are killed.
	firstPhase = 0.4
	// timeout is how long anything may take, but the release of a hold.
	timeout = 2 * time.Minute
	// releaseTimeout allows for the longest wait that repeated holds can earn.
	releaseTimeout = 5*time.Minute + timeout
)

// Options configure a drill.
type Options struct {
	// Duration is how long new faults begin. Each kind comes at least once in each
	// phase, and those under way are seen to their end.
	Duration time.Duration
	// Seed settles the sequence of each kind of fault. How the kinds interleave
	// depends on the machine too.
	Seed uint64
	// Nodes starts those of hosted and standalone. The sentinel's are always simulated, since it runs in this process.
	Nodes lab.NodeKind
}

// Run returns nil if every check held. The process must be in a network namespace
// of its own, where the gateway can reach pods.
func Run(ctx context.Context, l *lab.Lab, opts Options, out io.Writer) error {
	clients, err := l.Logger("drill")
	if err != nil {
		return err
	}
	klog.SetLogger(clients) // They complain of every fault.
	j := newProgress(out)
	j.printf("Starting four clusters, and two replicas of each part; the seed is %d", opts.Seed)
	e, err := newEnvironment(ctx, l, opts.Nodes, j)
	if err != nil {
		return err
	}

	var before, after footprints
	g, watching := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(watching)
	defer stop()
	for _, c := range e.checks() {
		g.Go(func() error { return c.run(watching) })
	}
	g.Go(func() (err error) {
		faultLoops := e.faultLoops(opts.Seed)
		first := time.Duration(firstPhase * float64(opts.Duration))
		j.printf("First phase: leaders are killed")
		if before, err = e.phase(watching, faultLoops, first, nil); err != nil {
			return err
		}
		j.printf("Second phase: leaders are frozen, and every process must last")
		e.freezeOnly = true
		g.Go(func() error { return e.ceiling(before).run(watching) })
		if after, err = e.phase(watching, faultLoops, opts.Duration-first, before); err != nil {
			return err
		}
		stop()
		return nil
	})
	if err := errors.Join(g.Wait(), e.checkNoRace()); err != nil {
		j.printf("FAILED: %v", err)
		return err
	}
	return j.printSummary(e.parts, before, after)
}

// phase lets all fault loops run for a while. It returns what each part takes up once all
// is quiet again, which must be about what it took up before, if that is known.
func (e *environment) phase(ctx context.Context, faultLoops []*faultLoop, d time.Duration, before footprints) (footprints, error) {
	end := time.Now().Add(d)
	g, faulty := errgroup.WithContext(ctx)
	for _, l := range faultLoops {
		g.Go(func() error { return l.run(faulty, end) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	e.printf("Resting")
	if err := e.untune(ctx); err != nil {
		return nil, err
	}
	if err := e.awaitWork(ctx); err != nil {
		return nil, err
	}
	return e.restingFootprints(ctx, before)
}

// A faultLoop brings about faults of one kind, one after the other.
type faultLoop struct {
	fault func(context.Context, *random) error
	// pause is the longest wait before a fault. The shortest is a third of it.
	pause  time.Duration
	random *random
}

func (e *environment) faultLoops(seed uint64) []*faultLoop {
	faultLoops := []*faultLoop{
		{fault: e.hostedOutage, pause: 30 * time.Second},
		{fault: e.standaloneOutage, pause: 30 * time.Second},
		{fault: e.restartAPIServer, pause: 75 * time.Second},
		{fault: e.stopLeader, pause: 30 * time.Second},
		{fault: e.rotateToken, pause: 45 * time.Second},
		{fault: e.changeRoute, pause: 6 * time.Second},
		{fault: e.retune, pause: 15 * time.Second},
		{fault: e.crashPod, pause: 45 * time.Second},
		{fault: e.managed.outage, pause: 30 * time.Second},
		{fault: e.managed.disturb, pause: 75 * time.Second},
	}
	for i, l := range faultLoops {
		l.random = &random{Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
	}
	return faultLoops
}

func (l *faultLoop) run(ctx context.Context, end time.Time) error {
	for first := true; ; first = false {
		pause := l.random.between(l.pause/3, l.pause)
		if left := time.Until(end); first {
			pause = time.Duration(float64(pause) * min(1, left.Seconds()/l.pause.Seconds()))
		} else if pause > left {
			return nil
		}
		if err := lab.Wait(ctx, pause); err != nil {
			return err
		}
		if err := l.fault(ctx, l.random); err != nil {
			return err
		}
	}
}

// A random is one faultLoop's source of chance.
type random struct {
	*rand.Rand
	unused []int
	turns  int
}

func (d *random) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// choose returns each of a faultLoop's options once, before it returns any again.
func choose[T any](d *random, options ...T) T {
	if len(d.unused) == 0 {
		d.unused = d.Perm(len(options))
	}
	i := d.unused[0]
	d.unused = d.unused[1:]
	return options[i]
}

// inTurn is choose, but begins with the options in their order, so that a short drill has the first.
func inTurn[T any](d *random, options ...T) T {
	if d.turns++; d.turns <= len(options) {
		return options[d.turns-1]
	}
	return choose(d, options...)
}

// some returns n of the nodes.
func (d *random) some(n int, nodes []string) []string {
	nodes = slices.Clone(nodes)
	d.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes[:n]
}

func (d *random) failure() failure { return []failure{refused, unanswered}[d.IntN(2)] }

// cutLength outlasts the grace, but not the partial timeout.
func (d *random) cutLength() time.Duration { return d.between(grace+5*time.Second, 2*grace) }

// await also serves to get a request past an API server that is being restarted.
func await(ctx context.Context, limit time.Duration, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not within %v", limit))
	defer cancel()
	return lab.Await(ctx, what, check)
}
