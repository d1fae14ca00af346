package simulator

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// A History is a scenario of actions and waits, for one of holdfast's setups.
type History struct {
	outage.Scenario
	Setup   outage.Setup
	Timings outage.Timings
}

// A Violation is a promise that a [History] has broken.
type Violation struct {
	Promise Promise
	// At is the time since the first step.
	At      time.Duration
	Message string
}

func (v Violation) String() string {
	return fmt.Sprintf("At %s, %s. The promise: %s.", v.At.Round(10*time.Millisecond), v.Message, v.Promise)
}

// Report is what [Check] has found.
type Report struct {
	Violations []Violation
	Tally
}

// Check plays a history under its setup and under stock, heals all its faults, and
// holds what happened against the promises. It passes over the scenario's own checks.
func Check(h History) (Report, error) { return check(h, New(h.Layout, h.Setup, h.Timings)) }

func check(h History, run *Cluster) (Report, error) {
	c := checker{Timings: h.Timings, run: run, stock: New(h.Layout, outage.Stock, h.Timings)}
	c.start = c.run.now
	for _, cluster := range []*Cluster{c.run, c.stock} {
		if err := cluster.play(h.Steps); err != nil {
			return Report{}, err
		}
		cluster.healAll()
	}
	c.checkRecovery()
	c.stock.run(c.run.now + 2*h.Timings.Monitor - c.stock.now)
	c.checkTraffic()
	return c.report, nil
}

func (c *Cluster) play(steps []outage.Step) error {
	lastAction := c.now
	for _, step := range steps {
		switch {
		case !step.AppliesTo(c.setup), step.Condition != nil, step.Verb == outage.Lift, step.Verb == outage.Measure:
		case step.Verb == outage.Until:
			c.run(lastAction + step.Span.At(c.timings) - c.now)
		case step.Verb == outage.Wait:
			c.run(step.Span.At(c.timings))
		default:
			if err := c.Do(context.Background(), step); err != nil {
				return fmt.Errorf("%s: %w", c.layout.FormatStep(step), err)
			}
			lastAction = c.now
		}
	}
	return nil
}

// healAll ends every fault that a history can have.
func (c *Cluster) healAll() {
	var all, off []int
	for _, n := range c.nodes {
		if all = append(all, n.number); n.kubelet == nil {
			off = append(off, n.number)
		}
	}
	prober := []outage.Setup{outage.Prober}
	steps := []outage.Step{
		{Verb: outage.Heal, Nodes: all}, {Verb: outage.ResumePod, Nodes: all}, {Verb: outage.ShowPods, Nodes: all},
		{Verb: outage.StartAPIServer}, {Verb: outage.StartEtcd}, {Verb: outage.UnblockRoute},
		{Verb: outage.Unblind, Only: prober}, {Verb: outage.StartHost, Only: prober},
	}
	if len(off) > 0 {
		steps = slices.Insert(steps, 0, outage.Step{Verb: outage.Reboot, Nodes: off})
	}
	if err := c.play(steps); err != nil {
		panic(err) // A Cluster has all of these.
	}
}

// Replay checks a scenario under each of its setups but stock, at [AllTimings].
func Replay(scenario outage.Scenario) ([]Failure, error) {
	var failures []Failure
	for _, setup := range scenario.Setups {
		if setup == outage.Stock {
			continue
		}
		for _, timings := range AllTimings() {
			h := History{scenario, setup, timings}
			report, err := Check(h)
			if err != nil {
				return nil, err
			}
			for _, v := range report.Violations {
				failures = append(failures, Failure{h, v})
			}
		}
	}
	return failures, nil
}
