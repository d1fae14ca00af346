package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/workdir"
	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
	"github.com/holdfast-k8s/holdfast/internal/lab/outage/player"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// patience is for the start of a cluster, and for a scenario's actions.
const patience = 10 * time.Minute

// A run is one scenario under one setup.
type run struct {
	scenario outage.Scenario
	setup    outage.Setup

	// version is that of its API server.
	version string
	result  outage.Result
	// err says why it has no result.
	err error
	// starved means that the machine did not keep up, so the result may be wrong either way.
	starved bool
}

func (r *run) String() string { return fmt.Sprintf("%s under %s", r.scenario.Name, r.setup) }

func (r *run) large() bool { return r.scenario.Workers >= player.LargeCluster }

// longest is how much time the run's steps can let pass.
func (r *run) longest(timings outage.Timings) (total time.Duration) {
	var sinceAction time.Duration
	for _, step := range r.scenario.Steps {
		switch span := step.Span.At(timings); {
		case !step.AppliesTo(r.setup):
		case step.Verb == outage.Wait:
			sinceAction += span
		case step.Verb == outage.Until || step.Verb == outage.Within:
			sinceAction = max(sinceAction, span)
		case step.Verb.IsAction():
			total, sinceAction = total+sinceAction, 0
		}
	}
	return total + sinceAction
}

func playAll(ctx context.Context, dir *workdir.Dir, opts options, runs []*run) {
	p := pool{dir: dir, opts: opts}
	small := slices.DeleteFunc(slices.Clone(runs), (*run).large)
	p.play(ctx, small, opts.parallel, opts.starts)
	// Right results are played again as well as wrong ones, so that this favours neither.
	if starved := slices.DeleteFunc(small, func(r *run) bool { return !r.starved }); opts.replay && len(starved) > 0 {
		log.Printf("playing %d runs again, with which the machine did not keep up", len(starved))
		p.play(ctx, starved, (opts.parallel+1)/2, 1)
	}
	p.play(ctx, slices.DeleteFunc(slices.Clone(runs), func(r *run) bool { return !r.large() }), 1, 1)
}

// A pool plays runs side by side.
type pool struct {
	dir  *workdir.Dir
	opts options
}

func (p pool) play(ctx context.Context, runs []*run, parallel, starts int) {
	// With the longest first, no long run is left alone at the end.
	slices.SortStableFunc(runs, func(a, b *run) int { return cmp.Compare(b.longest(p.opts.timings), a.longest(p.opts.timings)) })
	playing, starting := make(chan struct{}, parallel), make(chan struct{}, starts)
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, r := range runs {
		playing <- struct{}{}
		starting <- struct{}{}
		if ctx.Err() != nil {
			return
		}
		wg.Go(func() {
			defer func() { <-playing }()
			started := sync.OnceFunc(func() { <-starting })
			defer started()
			log.Printf("%d of %d, %s: %s", i+1, len(runs), r, p.playOne(ctx, r, started))
		})
	}
}

// playOne sets the run's outcome, and returns a line about it.
func (p pool) playOne(ctx context.Context, r *run, started func()) string {
	*r = run{scenario: r.scenario, setup: r.setup}
	ctx, cancel := context.WithTimeout(ctx, patience+r.longest(p.opts.timings))
	defer cancel()
	l, err := p.dir.Lab(fmt.Sprintf("%s-%s", r.scenario.Name, r.setup))
	if r.err = err; err != nil {
		return err.Error()
	}
	defer func() {
		l.Close()
		if r.err == nil && len(r.result.Unexpected) == 0 && (r.setup == outage.Stock || len(r.result.Wrong) == 0) {
			_ = os.RemoveAll(l.Dir()) // Only logs that explain something are kept.
		}
	}()

	opts := player.Options{Setup: r.setup, Timings: p.opts.timings, Nodes: fleet.Simulated, Binaries: p.opts.binaries, Serving: started}
	if p.opts.realNodes {
		opts.Nodes = realnodes.Real
	}
	begin := time.Now()
	cluster, err := player.Start(ctx, l, r.scenario, opts)
	if r.err = err; err != nil {
		return err.Error()
	}
	built := time.Now()
	r.version = cluster.Version()
	r.result, r.err = cluster.Play(ctx)
	// The bounds leave one monitor period for all the writes that follow a node's marking.
	r.starved = cluster.Slowest() > p.opts.timings.Monitor/4
	return fmt.Sprintf("%s (built in %s, played in %s, slowest read %s)%s", cell(r), built.Sub(begin).Round(time.Second),
		time.Since(built).Round(time.Second), cluster.Slowest().Round(time.Millisecond), details(r))
}

func details(r *run) (text string) {
	if r.err != nil {
		text = "\n\t" + r.err.Error()
	}
	for _, failure := range slices.Concat(r.result.Wrong, r.result.Unexpected) {
		text += "\n\t" + failure.String()
	}
	return text
}

// failures returns why runs have shown nothing.
func failures(runs []*run) error {
	var errs []error
	for _, r := range runs {
		if r.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r, r.err))
		}
		for _, failure := range r.result.Unexpected {
			errs = append(errs, fmt.Errorf("%s is not the outage that it is meant to be: %s", r, failure))
		}
	}
	return errors.Join(errs...)
}
