package main

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	routesPerTurn = 3
	// routePause lets the status of one route be written before the next is timed.
	routePause = 300 * time.Millisecond
)

// A configurer changes what a running proxy serves.
type configurer interface {
	// addRoute sends a hostname to the Service web.
	addRoute(ctx context.Context, name, host string) error
	// moveEndpoint replaces the one endpoint of movingService.
	moveEndpoint(ctx context.Context, to netip.Addr) error
}

func timeNewRoutes(ctx context.Context, _ *testbed, c *proxy) (result, error) {
	var times []time.Duration
	for range routesPerTurn {
		lab.Sleep(ctx, routePause)
		took, err := c.timeNewRoute(ctx)
		if err != nil {
			return result{}, err
		}
		times = append(times, took)
	}
	return result{tally: tally{right: len(times)}, figure: milliseconds(stats.Median(times))}, nil
}

// timeNewRoute includes the API server's part: the clock starts before the route is sent to it.
func (c *proxy) timeNewRoute(ctx context.Context) (time.Duration, error) {
	c.newRoutes++
	name := fmt.Sprint("new-", c.newRoutes)
	host := name + domain
	if _, err := c.probe(ctx, host); err == nil {
		return 0, fmt.Errorf("%s answers before it has a route", host)
	}
	began := time.Now()
	if err := c.config.addRoute(ctx, name, host); err != nil {
		return 0, err
	}
	for {
		_, err := c.probe(ctx, host)
		if err == nil {
			return time.Since(began), nil
		}
		if !lab.Sleep(ctx, time.Millisecond) {
			return 0, err
		}
	}
}

// endpointCPU charges a change with all the CPU that the proxy uses until the next, so that work which it puts off
// counts too. Only the request that finds the new endpoint in use is left out.
func endpointCPU(ctx context.Context, a *testbed, c *proxy) (result, error) {
	var (
		t   tally
		cpu time.Duration
	)
	changes := max(1, int(a.turn/changeEvery))
	for range changes {
		c.moves++
		pod := a.web[c.moves%len(a.web)]
		change := func() error { return c.config.moveEndpoint(ctx, pod.address) }
		for before := pod.requests.Load(); pod.requests.Load() == before; change = func() error { return nil } {
			span, err := usage.During(c.PID(), func() error {
				if err := change(); err != nil {
					return err
				}
				return lab.Wait(ctx, changeEvery)
			})
			if err != nil {
				return result{}, fmt.Errorf("move an endpoint to %s: %w", pod.address, err)
			}
			cpu += span.CPU
			_, err = c.probe(ctx, movingService+domain)
			t.count(err)
		}
	}
	return result{tally: t, figure: milliseconds(cpu) / float64(changes)}, nil
}
