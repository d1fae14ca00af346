package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A sample is what a program cost in one round.
type sample struct {
	round         int
	program       program
	rest, rollout usage.Span
	requests      requests // at rest
	peakRSS       int64
}

// A runner takes one sample of a program.
type runner struct {
	sample
	*testbed
	manager *manager
}

// runRound gives each program the testbed of its index. They begin each step together.
func runRound(ctx context.Context, testbeds [len(programs)]*testbed, n int) (samples []sample, err error) {
	var runners [len(programs)]runner
	for i, p := range programs {
		runners[i] = runner{sample: sample{round: n, program: p}, testbed: testbeds[i]}
	}
	defer func() {
		for _, p := range runners {
			if p.manager != nil {
				p.manager.Kill()
			}
		}
	}()
	for _, step := range []func(*runner, context.Context) error{(*runner).start, (*runner).idle, (*runner).work} {
		if err := together(ctx, func(ctx context.Context, i int) error { return step(&runners[i], ctx) }); err != nil {
			return nil, err
		}
	}
	for _, p := range runners {
		samples = append(samples, p.sample)
	}
	return samples, nil
}

func (p *runner) start(ctx context.Context) (err error) {
	if p.manager, err = p.startManager(ctx, p.program, fmt.Sprintf("round-%d-%s", p.round, p.program)); err != nil {
		return err
	}
	if err := lab.Wait(ctx, p.settle); err != nil {
		return err
	}
	// At rest Go collects about every two minutes. Whether a window happened to
	// contain a collection would outweigh any difference between the programs.
	_, err = p.manager.admin.Get(ctx, "/debug/pprof/heap?gc=1")
	return err
}

func (p *runner) idle(ctx context.Context) (err error) {
	p.requests, err = p.audit.during(func() (err error) {
		p.rest, err = usage.During(p.manager.PID(), func() error { return lab.Wait(ctx, p.window) })
		return err
	})
	log.Printf("  %s at rest: %v of CPU and %d requests", p.program, p.rest.CPU.Round(time.Millisecond), p.requests.total())
	return err
}

func (p *runner) work(ctx context.Context) (err error) {
	if p.rollout, err = usage.During(p.manager.PID(), func() error { return p.roll(ctx, p.manager, p.round) }); err != nil {
		return err
	}
	log.Printf("  %s's rollout: %v of CPU in %v", p.program, p.rollout.CPU.Round(time.Millisecond), p.rollout.Wall.Round(time.Millisecond))

	u, err := usage.Of(p.manager.PID())
	if err != nil {
		return err
	}
	p.peakRSS = u.PeakRSS
	return p.checkNodes(ctx)
}
