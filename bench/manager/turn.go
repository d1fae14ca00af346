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
	rest, rollout usage.Span
	requests      requests // at rest
	peakRSS       int64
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
	if err := lab.Wait(ctx, p.settle); err != nil {
		return err
	}
	// At rest Go collects about every two minutes. Whether a window happened to
	// contain a collection would outweigh any difference between the programs.
	_, err = p.manager.admin.Get(ctx, "/debug/pprof/heap?gc=1")
	return err
}

func (p *player) idle(ctx context.Context) (err error) {
	p.requests, err = p.audit.during(func() (err error) {
		p.rest, err = usage.During(p.manager.PID(), func() error { return lab.Wait(ctx, p.window) })
		return err
	})
	log.Printf("  %s at rest: %v of CPU and %d requests", p.program, p.rest.CPU.Round(time.Millisecond), p.requests.total())
	return err
}

func (p *player) work(ctx context.Context) (err error) {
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
