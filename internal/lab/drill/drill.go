// Package drill runs all of holdfast's parts together under random faults, and
// checks throughout that they keep their promises.
//
// A drill has two acts, with a rest after each. In the first, leaders are killed.
// In the second they are only frozen, so that the same processes live through all
// its faults, and what they have gained between the two rests is a leak.
package drill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	// firstAct is the share of the drill in which leaders are killed.
	firstAct = 0.4
	// patience is how long anything may take, but the release of a hold.
	patience = 2 * time.Minute
	// releasePatience allows for the longest wait that repeated holds can earn.
	releasePatience = 5*time.Minute + patience
)

// Options configure a drill.
type Options struct {
	// Duration is how long new faults begin. Each kind comes at least once in each
	// act, and those under way are seen to their end.
	Duration time.Duration
	// Seed settles the sequence of each kind of fault. How the kinds interleave
	// depends on the machine too.
	Seed uint64
	// Nodes starts those of the two clusters whose kubelets get cut off.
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
	j := newJournal(out)
	j.say("Starting three clusters, and two replicas of each part; the seed is %d", opts.Seed)
	s, err := newSite(ctx, l, opts.Nodes, j)
	if err != nil {
		return err
	}
	checks, err := s.checks(ctx)
	if err != nil {
		return err
	}

	var before, after footprints
	g, watching := errgroup.WithContext(ctx)
	watching, stop := context.WithCancel(watching)
	defer stop()
	for _, c := range checks {
		g.Go(func() error { return c.run(watching) })
	}
	g.Go(func() (err error) {
		lanes := s.lanes(opts.Seed)
		first := time.Duration(firstAct * float64(opts.Duration))
		j.say("First act: leaders are killed")
		if before, err = s.act(watching, lanes, first, nil); err != nil {
			return err
		}
		j.say("Second act: leaders are frozen, and every process must last")
		s.sparing = true
		g.Go(func() error { return s.ceiling(before).run(watching) })
		if after, err = s.act(watching, lanes, opts.Duration-first, before); err != nil {
			return err
		}
		stop()
		return nil
	})
	if err := errors.Join(g.Wait(), s.checkNoRace()); err != nil {
		j.say("FAILED: %v", err)
		return err
	}
	return j.conclude(s.parts, before, after)
}

// act lets all lanes run for a while. It returns what each part takes up once all
// is quiet again, which must be about what it took up before, if that is known.
func (s *site) act(ctx context.Context, lanes []*lane, d time.Duration, before footprints) (footprints, error) {
	end := time.Now().Add(d)
	g, faulty := errgroup.WithContext(ctx)
	for _, l := range lanes {
		g.Go(func() error { return l.run(faulty, end) })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	s.say("Resting")
	if err := s.untune(ctx); err != nil {
		return nil, err
	}
	if err := s.awaitWork(ctx); err != nil {
		return nil, err
	}
	return s.restingFootprints(ctx, before)
}

// A lane brings about faults of one kind, one after the other.
type lane struct {
	fault func(context.Context, *dice) error
	// pause is the longest wait before a fault. The shortest is a third of it.
	pause time.Duration
	dice  *dice
}

func (s *site) lanes(seed uint64) []*lane {
	lanes := []*lane{
		{fault: s.cutHosted, pause: 30 * time.Second},
		{fault: s.cutStandalone, pause: 30 * time.Second},
		{fault: s.restartAPIServer, pause: 75 * time.Second},
		{fault: s.deposeLeader, pause: 30 * time.Second},
		{fault: s.rotateToken, pause: 45 * time.Second},
		{fault: s.changeRoute, pause: 6 * time.Second},
		{fault: s.retune, pause: 15 * time.Second},
		{fault: s.crashPod, pause: 45 * time.Second},
	}
	for i, l := range lanes {
		l.dice = &dice{Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
	}
	return lanes
}

func (l *lane) run(ctx context.Context, end time.Time) error {
	for first := true; ; first = false {
		pause := l.dice.between(l.pause/3, l.pause)
		if left := time.Until(end); first {
			pause = time.Duration(float64(pause) * min(1, left.Seconds()/l.pause.Seconds()))
		} else if pause > left {
			return nil
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
		if err := l.fault(ctx, l.dice); err != nil {
			return err
		}
	}
}

// dice are one lane's source of chance.
type dice struct {
	*rand.Rand
	deck []int
}

func (d *dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

// deal returns each of a lane's options once, before it returns any again.
func deal[T any](d *dice, options ...T) T {
	if len(d.deck) == 0 {
		d.deck = d.Perm(len(options))
	}
	i := d.deck[0]
	d.deck = d.deck[1:]
	return options[i]
}

// await also serves to get a request past an API server that is being restarted.
func await(ctx context.Context, limit time.Duration, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("not within %v", limit))
	defer cancel()
	return lab.Await(ctx, what, check)
}

func sleep(ctx context.Context, d time.Duration) error {
	lab.Sleep(ctx, d)
	return context.Cause(ctx)
}
