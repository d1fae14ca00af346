package backtest

import (
	"math"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// Scores are the figures of both resources.
type Scores struct {
	CPU, Memory Score
	// Updates is how many times a day the requests changed at all. Through the updater,
	// each is an eviction or a resize.
	Updates float64
}

// A Score is how well the requests for one resource fitted its usage. Shares are
// from 0 to 1.
type Score struct {
	// Samples is how many were scored. With none, the other figures mean nothing.
	Samples int
	// Slack is the share of what was requested that went unused.
	Slack float64
	// Overrun is, for CPU, the share of samples above the request. For memory, where
	// one is enough to be killed, it is the share of days with such a sample.
	Overrun float64
	// Changes is how many times a day the request was more than 10% from its value
	// at the last counted change.
	Changes float64
	// Requested is the sum of the request over the samples.
	Requested float64
}

// A Summary is the backtest of several workloads.
type Summary struct {
	Workloads int
	// Samples and Requested are sums. The other figures are means over the workloads
	// in which that resource was scored.
	Holdfast, Stock Scores
	Reserved        Reserved
}

// Reserved is all that holdfast requested, as a ratio to stock. It is zero for a
// resource that was never scored.
type Reserved struct{ CPU, Memory float64 }

// Summarize sums up the results of several workloads.
func Summarize(results []Result) Summary {
	s := Summary{
		Workloads: len(results),
		Holdfast: Scores{
			CPU:    mean(results, func(r Result) Score { return r.Holdfast.CPU }),
			Memory: mean(results, func(r Result) Score { return r.Holdfast.Memory }),
		},
		Stock: Scores{
			CPU:    mean(results, func(r Result) Score { return r.Stock.CPU }),
			Memory: mean(results, func(r Result) Score { return r.Stock.Memory }),
		},
	}
	for _, r := range results {
		s.Holdfast.Updates += r.Holdfast.Updates / float64(len(results))
		s.Stock.Updates += r.Stock.Updates / float64(len(results))
	}
	s.Reserved = Reserved{
		CPU:    ratio(s.Holdfast.CPU.Requested, s.Stock.CPU.Requested),
		Memory: ratio(s.Holdfast.Memory.Requested, s.Stock.Memory.Requested),
	}
	return s
}

func mean(results []Result, pick func(Result) Score) Score {
	var sum Score
	var n float64
	for _, r := range results {
		if s := pick(r); s.Samples > 0 {
			n++
			sum.Samples += s.Samples
			sum.Slack += s.Slack
			sum.Overrun += s.Overrun
			sum.Changes += s.Changes
			sum.Requested += s.Requested
		}
	}
	sum.Slack, sum.Overrun, sum.Changes = ratio(sum.Slack, n), ratio(sum.Overrun, n), ratio(sum.Changes, n)
	return sum
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// score compares each sample with the request in force at its time. There is at least one request.
func score(samples []sizing.Sample, requests []Request) Scores {
	var cpu, memory tally
	updates, next := 0, 0
	for _, s := range samples {
		for ; next < len(requests) && !s.At.Before(requests[next].At); next++ {
			cpu.set(requests[next].CPU)
			memory.set(requests[next].Memory)
			if next > 0 && requests[next].Resources != requests[next-1].Resources {
				updates++
			}
		}
		today := int(s.At.Sub(samples[0].At) / day)
		cpu.use(s.CPU, today)
		memory.use(s.Memory, today)
	}
	// The last hour counts whole.
	days := float64(samples[len(samples)-1].At.Sub(requests[0].At).Truncate(time.Hour)+time.Hour) / float64(day)
	return Scores{CPU: cpu.score(cpu.samples, days), Memory: memory.score(memory.days, days), Updates: float64(updates) / days}
}

// A tally scores one resource as the replay goes.
type tally struct {
	request float64 // zero until there is one
	counted float64 // the request at the last counted change
	changes int

	requested, unused float64
	samples, days     overruns
}

func (t *tally) set(request int64) {
	if request < 0 {
		return
	}
	t.request = float64(request)
	switch {
	case t.counted == 0:
		t.counted = t.request
	case 10*math.Abs(t.request-t.counted) > t.counted:
		t.counted = t.request
		t.changes++
	}
}

func (t *tally) use(usage int64, today int) {
	if usage < 0 || t.request == 0 {
		return
	}
	t.requested += t.request
	t.unused += max(t.request-float64(usage), 0)
	over := float64(usage) > t.request
	t.samples.note(t.samples.all, over)
	t.days.note(today, over)
}

func (t *tally) score(o overruns, days float64) Score {
	return Score{
		Samples:   t.samples.all,
		Slack:     ratio(t.unused, t.requested),
		Overrun:   ratio(float64(o.over), float64(o.all)),
		Changes:   float64(t.changes) / days,
		Requested: t.requested,
	}
}

// overruns counts periods that had a sample, and those that had one above the request.
type overruns struct {
	all, over   int
	current     int
	currentOver bool
}

func (o *overruns) note(period int, over bool) {
	if o.all == 0 || period != o.current {
		o.all++
		o.current, o.currentOver = period, false
	}
	if over && !o.currentOver {
		o.over++
		o.currentOver = true
	}
}
