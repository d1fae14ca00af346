package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A turn is what a program cost in one round.
type turn struct {
	round         int
	program       program
	rest, rollout span
	requests      requests // at rest
	peakRSS       int64
}

// A span is a stretch of time, and the CPU that a process used in it.
type span struct {
	length, cpu time.Duration
}

// A player is a program at its turn.
type player struct {
	turn
	*arena
	manager *manager
}

// playRound gives each program the arena of its index. They begin each step together.
func playRound(ctx context.Context, arenas [len(programs)]*arena, n int) (turns []turn, err error) {
	var players [len(programs)]player
	for i, p := range programs {
		players[i] = player{turn: turn{round: n, program: p}, arena: arenas[i]}
	}
	defer func() {
		for _, p := range players {
			if p.manager != nil {
				p.manager.Kill()
			}
		}
	}()
	for _, step := range []func(*player, context.Context) error{(*player).start, (*player).idle, (*player).work} {
		if err := together(ctx, func(ctx context.Context, i int) error { return step(&players[i], ctx) }); err != nil {
			return nil, err
		}
	}
	for _, p := range players {
		turns = append(turns, p.turn)
	}
	return turns, nil
}

func (p *player) start(ctx context.Context) (err error) {
	if p.manager, err = p.startManager(ctx, p.program, fmt.Sprintf("round-%d-%s", p.round, p.program)); err != nil {
		return err
	}
	if err := sleep(ctx, p.settle); err != nil {
		return err
	}
	// At rest Go collects about every two minutes. Whether a window happened to
	// contain a collection would outweigh any difference between the programs.
	return p.manager.collectGarbage(ctx)
}

func (p *player) idle(ctx context.Context) (err error) {
	p.requests, err = p.audit.during(func() (err error) {
		p.rest, err = p.manager.spend(func() error { return sleep(ctx, p.window) })
		return err
	})
	log.Printf("  %s at rest: %v of CPU and %d requests", p.program, p.rest.cpu.Round(time.Millisecond), p.requests.total())
	return err
}

func (p *player) work(ctx context.Context) (err error) {
	if p.rollout, err = p.manager.spend(func() error { return p.roll(ctx, p.manager, p.round) }); err != nil {
		return err
	}
	log.Printf("  %s's rollout: %v of CPU in %v", p.program, p.rollout.cpu.Round(time.Millisecond), p.rollout.length.Round(time.Millisecond))

	u, err := usage.Of(p.manager.PID())
	if err != nil {
		return err
	}
	p.peakRSS = u.PeakRSS
	return p.checkNodes(ctx)
}

// spend returns what the process used while wait ran.
func (m *manager) spend(wait func() error) (span, error) {
	before, err := usage.Of(m.PID())
	if err != nil {
		return span{}, err
	}
	start := time.Now()
	if err := wait(); err != nil {
		return span{}, err
	}
	after, err := usage.Of(m.PID())
	return span{length: time.Since(start), cpu: after.CPU - before.CPU}, err
}

func sleep(ctx context.Context, d time.Duration) error {
	lab.Sleep(ctx, d)
	return context.Cause(ctx)
}
