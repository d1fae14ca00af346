package main

import (
	"context"
	"log"
	"slices"
	"time"
)

// A disturbance looks somewhat like an outage, but is none.
type disturbance struct {
	name, description string
	// skew is there from boot. A clock that is set back later does get its node
	// marked: the controller manager waits for a renewal newer than the last.
	skew time.Duration
	// act, unless nil, makes the disturbance and returns when it is over.
	act func(*calmTrial, context.Context) error
}

func (d disturbance) String() string { return d.name }

var disturbances = []disturbance{
	{name: "half", description: "Half the nodes die", act: (*calmTrial).killHalf},
	{name: "rolling", description: "A rolling update of all nodes", act: (*calmTrial).rollNodes},
	{name: "ahead", description: "Node clocks 5 minutes ahead", skew: 5 * time.Minute},
	{name: "behind", description: "Node clocks 5 minutes behind", skew: -5 * time.Minute},
	// Last, so that it is in a batch of its own by default: it takes the longest,
	// and a busy machine would make it longer.
	{name: "restart", description: "The API server is down for 15 s", act: (*calmTrial).restartAPIServer},
}

func (t *calmTrial) killHalf(context.Context) error {
	fleet := t.testbed.tenant.fleet
	names := fleet.Names()
	return fleet.Kill(names[:len(names)/2]...)
}

// rollNodes replaces the nodes a fifth at a time, as a machine controller would.
func (t *calmTrial) rollNodes(ctx context.Context) error {
	fleet := t.testbed.tenant.fleet
	names := fleet.Names()
	for old := range slices.Chunk(names, max(1, len(names)/5)) {
		fresh, err := fleet.Add(ctx, len(old))
		if err != nil {
			return err
		}
		for _, s := range t.testbed.instances {
			if err := s.replaceMachines(ctx, old, fresh); err != nil {
				return err
			}
		}
		if err := fleet.Kill(old...); err != nil {
			return err
		}
		// A Node outlives its machine for long enough that its lease looks late.
		if err := t.testbed.wait(ctx, 2*renewal); err != nil {
			return err
		}
		if err := fleet.Remove(ctx, old...); err != nil {
			return err
		}
	}
	return nil
}

func (s *instance) replaceMachines(ctx context.Context, old, fresh []string) error {
	for _, shoot := range s.shoots {
		if err := shoot.AddMachines(ctx, fresh...); err != nil {
			return err
		}
		for _, node := range old {
			if err := shoot.SetMachinePhase(ctx, node, "Terminating"); err != nil {
				return err
			}
		}
	}
	return nil
}

// restartAPIServer kills the API server at random phases, and each time starts it
// again 15 s later. The time that it takes to start comes on top.
func (t *calmTrial) restartAPIServer(ctx context.Context) error {
	const away = 15 * time.Second
	var reconnect time.Duration
	for n := range t.restarts {
		if err := t.testbed.wait(ctx, reconnect+t.bench.moment(n, defaultConfig.cycle)); err != nil {
			return err
		}
		stopped := time.Now()
		t.testbed.tenant.StopAPIServer()
		if err := t.testbed.wait(ctx, away); err != nil {
			return err
		}
		if err := t.testbed.tenant.StartAPIServer(ctx); err != nil {
			return err
		}
		t.absences = append(t.absences, time.Since(stopped))
		log.Printf("  %v: ready again after %.1f s", t, t.absences[n].Seconds())
		// Two restarts with no renewal between them would be one long one.
		reconnect = 2 * renewal
	}
	return nil
}
