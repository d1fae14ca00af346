package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A turn is what one run of a program cost.
type turn struct {
	program       program
	rest, rollout span
	requests      requests // at rest
	peakRSS       int64
}

// A span is a stretch of time, and the CPU that a process used in it.
type span struct {
	length, cpu time.Duration
}

func (a *arena) takeTurn(ctx context.Context, p program, n int) (turn, error) {
	t := turn{program: p}
	m, err := a.startManager(ctx, p, fmt.Sprintf("turn-%d-%s", n, p))
	if err != nil {
		return t, err
	}
	defer m.Kill()
	if err := sleep(ctx, a.settle); err != nil {
		return t, err
	}
	// At rest Go collects about every two minutes. Whether a window happened to
	// contain a collection would outweigh any difference between the programs.
	if err := m.collectGarbage(ctx); err != nil {
		return t, err
	}

	t.requests, err = a.audit.during(func() (err error) {
		t.rest, err = m.spend(func() error { return sleep(ctx, a.window) })
		return err
	})
	if err != nil {
		return t, err
	}
	log.Printf("  at rest: %v of CPU and %d requests", t.rest.cpu.Round(time.Millisecond), t.requests.total())

	if t.rollout, err = m.spend(func() error { return a.roll(ctx, m, n) }); err != nil {
		return t, err
	}
	log.Printf("  rollout: %v of CPU in %v", t.rollout.cpu.Round(time.Millisecond), t.rollout.length.Round(time.Millisecond))

	u, err := usage.Of(m.PID())
	if err != nil {
		return t, err
	}
	t.peakRSS = u.PeakRSS
	return t, a.checkNodes(ctx)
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
