// Package rightsize tells people which requests to change. It sets what the model
// recommends beside what workloads have now, and writes a table, CSV and patches.
package rightsize

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

// A Planner collects the usage of some workloads. It keeps no samples.
type Planner struct {
	// Present has what workloads request now. Without any, a plan has only the model's figures.
	Present present.Workloads

	groups []*group
	// found has the groups of workloads in Present. A file may have each container as a workload of its own.
	found map[*present.Workload]*group
}

// A group is the containers of one workload, which is nil if it was not found.
type group struct {
	workload *present.Workload
	usages   []usage
}

// Add learns from the containers of an entry, which all have samples.
func (p *Planner) Add(entry history.Entry, containers []history.Series) {
	if p.found == nil {
		p.found = map[*present.Workload]*group{}
	}
	w, _ := p.Present.Find(entry, history.Series{})
	g := p.found[w]
	if g == nil || w == nil {
		g = &group{workload: w}
		p.groups, p.found[w] = append(p.groups, g), g
	}
	for _, series := range containers {
		_, c := p.Present.Find(entry, series)
		g.usages = append(g.usages, newUsage(series, w, c))
	}
}

// A Plan is the advice for some workloads.
type Plan struct {
	prices  Prices
	rows    []row
	patches []patch
}

// Plan sizes all that was added. The prices may be zero.
func (p *Planner) Plan(prices Prices) *Plan {
	plan := &Plan{prices: prices}
	for _, g := range p.groups {
		rows := newSizer(g).rows()
		plan.rows = append(plan.rows, rows...)
		if patch, ok := newPatch(g.workload, rows); ok {
			plan.patches = append(plan.patches, patch)
		}
	}
	if plan.Compares() {
		for i := range plan.rows {
			plan.rows[i].note(notFound, plan.rows[i].workload == nil)
		}
	}
	return plan
}

// Prices are for an hour of a core, and of a GiB.
type Prices struct{ Core, GiB float64 }

// usualPrices weigh CPU against memory about as clouds do, where no prices are given.
var usualPrices = Prices{Core: 8, GiB: 1}

const hoursInMonth = 730

// month returns the cost of so many cores and GiB.
func (p Prices) month(amounts present.Each[float64]) float64 {
	return hoursInMonth * (p.Core*amounts[present.CPU] + p.GiB*amounts[present.Memory])
}

// A row is the advice for one container, or for the pod-level resources of a workload.
type row struct {
	name string
	// workload is nil if the row's present requests are not known.
	workload  *present.Workload
	container string
	// figures are those of a VPA. A row for a pod has none.
	figures advice.Container
	history time.Duration
	// pods is how many there are, or on average for a batch workload.
	pods    float64
	changes present.Each[change]
	notes   []note
}

// A change is the advice for one resource.
type change struct {
	now, then present.Size
	// wanted is the request that usage calls for, or zero if there is none. A note says why it may not be given.
	wanted int64
	// reserves says that the scheduler counts the request for as long as a pod runs.
	reserves bool
}

func (c change) changed() bool { return c.now != c.then }

func (r row) changed() bool { return slices.ContainsFunc(r.changes[:], change.changed) }

// perUnit is the millicores in a core, and the bytes in a GiB.
var perUnit = present.Each[float64]{1000, 1 << 30}

// total returns an amount over all of a row's pods, in cores and GiB.
func (r row) total(amount func(change) int64) (total present.Each[float64]) {
	for resource, c := range r.changes {
		if c.reserves {
			total[resource] = r.pods * float64(amount(c)) / perUnit[resource]
		}
	}
	return total
}

// added is negative for a saving.
func (r row) added() present.Each[float64] {
	return r.total(func(c change) int64 { return c.then.Request - c.now.Request })
}

// Figures returns what a VPA's status would have, in the order in which containers were added.
func (p *Plan) Figures() []advice.Container {
	var all []advice.Container
	for _, r := range p.rows {
		if !r.figures.Empty() {
			all = append(all, r.figures)
		}
	}
	return all
}

// Compares reports whether any container's present requests are known.
func (p *Plan) Compares() bool {
	return slices.ContainsFunc(p.rows, func(r row) bool { return r.workload != nil })
}

// sorted returns the rows by what is at stake: kills that would come again, then the cost of what changes.
func (p *Plan) sorted() []row {
	rank := func(r row) int {
		switch {
		case r.workload == nil:
			return 0
		case r.changes[present.Memory].changed() && slices.Contains(r.notes, oomKilled):
			return 3
		case r.changed():
			return 2
		}
		return 1
	}
	stake := func(r row) float64 {
		added := r.added()
		return cmp.Or(p.prices, usualPrices).month(present.Each[float64]{math.Abs(added[present.CPU]), math.Abs(added[present.Memory])})
	}
	return slices.SortedStableFunc(slices.Values(p.rows), func(a, b row) int {
		return cmp.Or(cmp.Compare(rank(b), rank(a)), cmp.Compare(stake(b), stake(a)))
	})
}
