package outage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Cluster is what a scenario is played on. It begins as the scenario's [Layout] says, with
// every pod a working endpoint.
type Cluster interface {
	// Do carries out an action. It returns [errors.ErrUnsupported] for one that it lacks.
	Do(ctx context.Context, action Step) error
	// Now returns the time on the cluster's clock.
	Now() time.Time
	// Advance lets some time pass, and at most limit. The checks see only what is observed
	// after each call, so it returns as soon as something may have changed.
	Advance(ctx context.Context, limit time.Duration) error
	// Observe returns the cluster as it is now. The result is read only until the next call.
	Observe(ctx context.Context) (Observation, error)
}

// Result is what a scenario has shown under one setup.
type Result struct {
	// Endpoints is the count at the scenario's measure step, or else at its end.
	Endpoints Endpoints
	// Wrong has the failed checks of what is right.
	Wrong []Failure
	// Unexpected has the failed checks that only stock has, which say what it is known to do.
	// The outage has then not been what the scenario means it to be.
	Unexpected []Failure
}

// Endpoints counts the Service's ready endpoints.
type Endpoints struct {
	// Working answer a request, and Dead do not.
	Working, Dead int
	// Fewest is the lowest that Working has been until then.
	Fewest int
	// DeadFor is the longest that the Service has had a dead endpoint without a break until then.
	DeadFor time.Duration
}

// A Failure is a check that has failed.
type Failure struct {
	Step Step
	// At is the time since the scenario's start.
	At time.Duration
	// Message gives the check, and the counts that were observed.
	Message string
}

func (f Failure) String() string {
	return fmt.Sprintf("line %d, at %s: %s", f.Step.Line, f.At.Round(100*time.Millisecond), f.Message)
}

// Play plays the steps that apply to the setup. It goes on after a failed check, and returns
// an error only if the cluster does.
func Play(ctx context.Context, cluster Cluster, scenario Scenario, setup Setup, timings Timings) (Result, error) {
	p := playback{cluster: cluster, layout: scenario.Layout, timings: timings, start: cluster.Now()}
	p.lastAction = p.start
	if err := p.observe(ctx); err != nil {
		return Result{}, err
	}
	for _, step := range scenario.Steps {
		if !step.AppliesTo(setup) {
			continue
		}
		if err := p.step(ctx, step); err != nil {
			return p.result, fmt.Errorf("%s:%d: %s: %w", scenario.Name, step.Line, scenario.FormatStep(step), err)
		}
	}
	if !scenario.Uses(setup, Measure) {
		p.result.Endpoints = p.endpoints
	}
	return p.result, nil
}

// playback is the state of one call of [Play].
type playback struct {
	cluster Cluster
	layout  Layout
	timings Timings

	start, lastAction time.Time
	// invariants are the always steps that are in force, and have not failed.
	invariants []Step

	latest    Observation
	history   map[string]podHistory
	endpoints Endpoints
	// deadSince is zero while no endpoint is dead.
	deadSince time.Time

	result Result
}

func (p *playback) step(ctx context.Context, step Step) error {
	switch span := step.Span.At(p.timings); step.Verb {
	case Wait:
		return p.advance(ctx, p.cluster.Now().Add(span), nil)
	case Until:
		return p.advance(ctx, p.lastAction.Add(span), nil)
	case Within:
		if err := p.advance(ctx, p.lastAction.Add(span), step.Condition); err != nil {
			return err
		}
		p.check(step)
	case Expect:
		p.check(step)
	case Always:
		if p.check(step) {
			p.invariants = append(p.invariants, step)
		}
	case Lift:
		p.invariants = nil
	case Measure:
		p.result.Endpoints = p.endpoints
	default:
		if err := p.cluster.Do(ctx, step); err != nil {
			return err
		}
		p.lastAction = p.cluster.Now()
		// The next check must not pass on what was true before the action.
		return p.observe(ctx)
	}
	return nil
}

// advance lets time pass until the deadline, or until the goal is true.
func (p *playback) advance(ctx context.Context, deadline time.Time, goal Condition) error {
	for !p.holds(goal) && p.cluster.Now().Before(deadline) {
		if err := p.cluster.Advance(ctx, deadline.Sub(p.cluster.Now())); err != nil {
			return err
		}
		if err := p.observe(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *playback) observe(ctx context.Context) (err error) {
	now := p.cluster.Now() // Observe may take long to find that a pod is silent.
	if p.latest, err = p.cluster.Observe(ctx); err != nil {
		return err
	}
	first := p.history == nil
	if first {
		p.history = make(map[string]podHistory, len(p.latest.Pods))
	}
	for _, pod := range p.latest.Pods {
		if past := p.history[pod.ID]; first || pod.Endpoint && !past.wasEndpoint {
			p.history[pod.ID] = podHistory{original: first || past.original, wasEndpoint: pod.Endpoint}
		}
	}
	p.countEndpoints(now, first)
	p.invariants = slices.DeleteFunc(p.invariants, func(step Step) bool { return !p.check(step) })
	return nil
}

func (p *playback) countEndpoints(now time.Time, first bool) {
	e := &p.endpoints
	e.Working, e.Dead = p.count(Working, nil), p.count(Dead, nil)
	if first || e.Working < e.Fewest {
		e.Fewest = e.Working
	}
	if !p.deadSince.IsZero() {
		e.DeadFor = max(e.DeadFor, now.Sub(p.deadSince))
	}
	switch {
	case e.Dead == 0:
		p.deadSince = time.Time{}
	case p.deadSince.IsZero():
		p.deadSince = now
	}
}

func (p *playback) count(quantity Quantity, nodes []int) int {
	return counters[quantity].count(p.latest, p.history, nodes)
}

func (p *playback) holds(condition Condition) bool {
	return slices.ContainsFunc(condition, func(c Comparison) bool { return c.accepts(p.count(c.Quantity, c.Nodes)) })
}

// check reports whether the step's condition is true, and records a failure if it is not.
func (p *playback) check(step Step) bool {
	if p.holds(step.Condition) {
		return true
	}
	var counts []string
	for _, c := range step.Condition {
		counts = append(counts, fmt.Sprintf("%s = %d", p.layout.formatCount(c), p.count(c.Quantity, c.Nodes)))
	}
	failure := Failure{
		Step:    step,
		At:      p.cluster.Now().Sub(p.start),
		Message: fmt.Sprintf("%s, against %q", strings.Join(counts, " and "), p.layout.FormatStep(step)),
	}
	if slices.Equal(step.Only, []Setup{Stock}) {
		p.result.Unexpected = append(p.result.Unexpected, failure)
	} else {
		p.result.Wrong = append(p.result.Wrong, failure)
	}
	return false
}
