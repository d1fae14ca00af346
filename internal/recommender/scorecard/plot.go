package scorecard

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/backtest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// The size of a plot without its axes, which page.html knows too. A plot has one
// value for each unit of width, however many samples there are.
const (
	plotWidth  = 480
	plotHeight = 120
)

// A present request of more than farAbove times all else is only named. Drawn, it would flatten the rest.
const farAbove = 4

type resource struct {
	name string
	of   func(sizing.Resources) int64
	// An axis counts in the largest of these that it reaches.
	units []axisUnit
}

type axisUnit struct {
	size   float64
	suffix string
}

var (
	cpu    = resource{"CPU", func(r sizing.Resources) int64 { return r.CPU }, []axisUnit{{1, "m"}, {1000, ""}}}
	memory = resource{"Memory", func(r sizing.Resources) int64 { return r.Memory }, []axisUnit{{1 << 20, "Mi"}, {1 << 30, "Gi"}, {1 << 40, "Ti"}}}
)

// A plot is one resource of one workload, as SVG paths.
type plot struct {
	Resource                 string
	Usage                    string
	Holdfast, Stock, Present trace
	// PresentLabel has the amount of the present request, if there is one.
	PresentLabel string
	// WarmUp is the width of the time before the first request.
	WarmUp         int
	Times, Amounts []tick
}

// A trace is one recommender's requests, and the times at which usage was above them.
type trace struct{ Requests, Overruns string }

type tick struct {
	At    int
	Label string
}

// A strip has the largest amount in each unit of a plot's width, or sizing.Missing.
type strip []int64

func newStrip() strip { return slices.Repeat(strip{sizing.Missing}, plotWidth) }

func (s strip) raise(from, to int, amount int64) {
	for x := from; x <= to; x++ {
		s[x] = max(s[x], amount)
	}
}

// levels calls draw for each run of equal height.
func (s strip) levels(top float64, draw func(from, to, y int, joined bool)) {
	height := func(x int) int {
		if x < 0 || x >= len(s) || s[x] == sizing.Missing {
			return -1
		}
		return plotHeight - int(math.Round(plotHeight*float64(s[x])/top))
	}
	from := 0
	for x := range s {
		if y := height(x); y != height(x+1) {
			if y >= 0 {
				draw(from, x+1, y, height(from-1) >= 0)
			}
			from = x + 1
		}
	}
}

func (s strip) line(top float64) string {
	var path strings.Builder
	s.levels(top, func(from, to, y int, joined bool) {
		if joined {
			fmt.Fprintf(&path, "V%dH%d", y, to)
		} else {
			fmt.Fprintf(&path, "M%d %dH%d", from, y, to)
		}
	})
	return path.String()
}

func (s strip) area(top float64) string {
	var path strings.Builder
	s.levels(top, func(from, to, y int, joined bool) {
		if !joined {
			fmt.Fprintf(&path, "M%d %d", from, plotHeight)
		}
		fmt.Fprintf(&path, "V%dH%d", y, to)
		if to == len(s) || s[to] == sizing.Missing {
			fmt.Fprintf(&path, "V%dZ", plotHeight)
		}
	})
	return path.String()
}

// A period is the time that a plot's width stands for.
type period struct {
	start time.Time
	span  time.Duration
}

func (p period) x(at time.Time) int {
	return min(int(plotWidth*float64(at.Sub(p.start))/float64(p.span)), plotWidth-1)
}

// ticks returns up to seven midnights.
func (p period) ticks() []tick {
	const day = 24 * time.Hour
	var ticks []tick
	every := (p.span/(7*day) + 1) * day
	for at := p.start.Add(day - 1).Truncate(day); at.Sub(p.start) < p.span; at = at.Add(every) {
		ticks = append(ticks, tick{p.x(at), at.UTC().Format("Jan 2")})
	}
	return ticks
}

func (r resource) unit(amount int64) axisUnit {
	unit := r.units[0]
	for _, u := range r.units {
		if float64(amount) >= u.size {
			unit = u
		}
	}
	return unit
}

func (r resource) label(amount int64) string {
	unit := r.unit(amount)
	return strconv.FormatFloat(math.Round(100*float64(amount)/unit.size)/100, 'f', -1, 64) + cmp.Or(unit.suffix, " CPU")
}

// axis returns a round amount that is at least highest, and its ticks.
func (r resource) axis(highest int64) (float64, []tick) {
	unit := r.unit(highest)
	amount := max(float64(highest)/unit.size, 1)
	power := math.Pow(10, math.Floor(math.Log10(amount)))
	round := []float64{1, 1.5, 2, 3, 4, 5, 6, 8, 10}
	i, _ := slices.BinarySearch(round, amount/power)
	top := round[min(i, len(round)-1)] * power
	label := func(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) + unit.suffix }
	return top * unit.size, []tick{{0, label(top)}, {plotHeight / 2, label(top / 2)}, {plotHeight, "0"}}
}

func newPlot(r resource, samples []sizing.Sample, result backtest.Result, present backtest.Outcome) plot {
	p := period{samples[0].At, samples[len(samples)-1].At.Sub(samples[0].At)}
	used := func(s sizing.Sample) int64 { return r.of(sizing.Resources{CPU: s.CPU, Memory: s.Memory}) }

	// A sample is drawn up to the next one, unless there is a gap between them.
	usage, longest := newStrip(), 2*usualStep(samples)
	for i, s := range samples {
		to := p.x(s.At)
		if i+1 < len(samples) && samples[i+1].At.Sub(s.At) < longest {
			to = max(to, p.x(samples[i+1].At)-1)
		}
		usage.raise(p.x(s.At), to, used(s))
	}
	follow := func(o backtest.Outcome) (requests, overruns strip) {
		requests, overruns = newStrip(), newStrip()
		for i, request := range o.Requests {
			from, to := p.x(request.At), plotWidth-1
			if i+1 < len(o.Requests) {
				to = max(from, p.x(o.Requests[i+1].At)-1)
			}
			requests.raise(from, to, r.of(request.Resources))
		}
		for _, s := range samples {
			if request := r.of(o.RequestAt(s.At)); request != sizing.Missing && used(s) > request {
				overruns[p.x(s.At)] = 1
			}
		}
		return requests, overruns
	}
	ours, ourOverruns := follow(result.Holdfast)
	stock, stockOverruns := follow(result.Stock)
	fixed, fixedOverruns := follow(present)
	highest, request := max(slices.Max(usage), slices.Max(ours), slices.Max(stock)), slices.Max(fixed)
	var presentLabel string
	switch {
	case request > farAbove*highest:
		presentLabel, fixed = "present request "+r.label(request)+", above the plot", newStrip()
	case request != sizing.Missing:
		presentLabel, highest = "present request "+r.label(request), max(highest, request)
	}
	top, amounts := r.axis(highest)
	return plot{
		Present:      trace{fixed.line(top), fixedOverruns.line(1)},
		PresentLabel: presentLabel,
		Resource:     r.name,
		Usage:        usage.area(top),
		Holdfast:     trace{ours.line(top), ourOverruns.line(1)},
		Stock:        trace{stock.line(top), stockOverruns.line(1)},
		WarmUp:       p.x(p.start.Add(backtest.WarmUp)),
		Times:        p.ticks(),
		Amounts:      amounts,
	}
}

// usualStep returns the median time between samples, of which two differ in time.
func usualStep(samples []sizing.Sample) time.Duration {
	var steps []time.Duration
	for i, s := range samples[1:] {
		if step := s.At.Sub(samples[i].At); step > 0 {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return steps[len(steps)/2]
}
