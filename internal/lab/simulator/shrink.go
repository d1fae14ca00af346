package simulator

import (
	"fmt"
	"math"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/lab/outage"
)

// A Failure is a history that breaks a promise.
type Failure struct {
	History
	Violation
}

// String returns a scenario file that replays f.
func (f Failure) String() string {
	t := f.Timings
	return fmt.Sprintf("# %s\n# G = %s, R = %s, P = %s, M = %s\n%s", f.Violation, t.Grace, t.Renewal, t.Partial, t.Monitor, f.Scenario)
}

// Shrink returns a history that breaks the same promise, and from which no step, node
// or digit can be taken.
func Shrink(f Failure) Failure { return shrink(f, Check) }

func shrink(f Failure, check func(History) (Report, error)) Failure {
	for shrunk := true; shrunk; {
		shrunk = false
		for _, h := range simpler(f.History) {
			report, _ := check(h) // One that cannot be played has no violations.
			if i := slices.IndexFunc(report.Violations, func(v Violation) bool { return v.Promise == f.Promise }); i >= 0 {
				f, shrunk = Failure{h, report.Violations[i]}, true
				break
			}
		}
	}
	return f
}

// simpler returns the histories that are one change away from h, the largest changes first.
func simpler(h History) []History {
	var all []History
	add := func(change func(*History)) {
		c := h
		c.Steps = slices.Clone(h.Steps)
		if change(&c); c.Timings != h.Timings || c.String() != h.String() {
			all = append(all, c)
		}
	}

	add(func(c *History) { c.Timings = outage.ShortTimings() })
	for length := min(2, len(h.Steps)); length > 0; length-- {
		for i := range len(h.Steps) - length + 1 {
			add(func(c *History) { c.Steps = slices.Delete(c.Steps, i, i+length) })
		}
	}
	add(func(c *History) { c.ControlPlane, c.ControlPlaneWorkloads = 0, false })
	add(func(c *History) { c.ControlPlane = min(c.ControlPlane, 1) })
	add(func(c *History) { c.Zones = 0 })
	add(func(c *History) { c.PodsPerNode = 1 })
	for worker := h.Workers - 1; worker >= 0 && h.Workers > 1; worker-- {
		add(func(c *History) { c.removeWorker(worker) })
	}
	for i, step := range h.Steps {
		if i > 0 && step.Verb == outage.Wait && h.Steps[i-1].Verb == outage.Wait {
			add(func(c *History) {
				a, b := h.Steps[i-1].Span, step.Span
				c.Steps[i].Span = outage.Span{P: a.P + b.P, G: a.G + b.G, R: math.Round(100*(a.R+b.R)) / 100, M: a.M + b.M, Fixed: a.Fixed + b.Fixed}
				c.Steps = slices.Delete(c.Steps, i-1, i)
			})
		}
		for j := 0; j < len(step.Nodes) && len(step.Nodes) > 1; j++ {
			add(func(c *History) { c.Steps[i].Nodes = slices.Delete(slices.Clone(step.Nodes), j, j+1) })
		}
		for _, r := range []float64{0, math.Round(step.Span.R), math.Round(10*step.Span.R) / 10} {
			add(func(c *History) { c.Steps[i].Span.R = r })
		}
	}
	return all
}

// removeWorker renumbers the nodes after it, and drops the steps that had no other.
func (h *History) removeWorker(worker int) {
	h.Workers--
	h.Zones = min(h.Zones, h.Workers)
	var steps []outage.Step
	for _, step := range h.Steps {
		var nodes []int
		for _, n := range step.Nodes {
			if n > worker {
				nodes = append(nodes, n-1)
			} else if n < worker {
				nodes = append(nodes, n)
			}
		}
		if len(nodes) > 0 || len(step.Nodes) == 0 {
			step.Nodes = nodes
			steps = append(steps, step)
		}
	}
	h.Steps = steps
}
