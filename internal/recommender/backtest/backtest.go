// Package backtest replays a workload's usage to holdfast's model and to the stock
// VPA's, and scores the requests that each would have set.
//
// A request is set 48 hours after the first sample and every hour from then on, to
// the target computed from strictly earlier samples, and holds for that hour.
package backtest

import (
	"errors"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	// WarmUp is how long both models learn before their first request.
	WarmUp = 48 * time.Hour

	day = 24 * time.Hour
	// longest bounds the hourly requests that one mistyped year can ask for.
	longest = 3653 * day
)

var (
	// ErrTooShort is the error for a workload that has nothing to score.
	ErrTooShort = errors.New("no sample is 48 hours or more after the first")
	// ErrTooLong is the error for a workload whose times cannot all be right.
	ErrTooLong = errors.New("the samples span more than 10 years")
)

// A Result is the backtest of one workload.
type Result struct{ Holdfast, Stock Outcome }

// An Outcome is how one recommender fared on one workload.
type Outcome struct {
	Scores
	// Requests has an entry for every hour from the end of the warm-up to the last
	// sample. Summarize does not need it.
	Requests []Request
}

// A Request holds from At for an hour. Floors are applied. An amount is
// sizing.Missing until that resource has had a sample.
type Request struct {
	At time.Time
	sizing.Resources
}

// Run backtests one workload, whose samples are sorted by time.
func Run(samples []sizing.Sample, stock StockOptions) (Result, error) {
	if err := stock.Validate(); err != nil {
		return Result{}, err
	}
	if !slices.IsSortedFunc(samples, func(a, b sizing.Sample) int { return a.At.Compare(b.At) }) {
		return Result{}, errors.New("the samples are not sorted by time")
	}
	if len(samples) == 0 {
		return Result{}, ErrTooShort
	}
	switch span := samples[len(samples)-1].At.Sub(samples[0].At); {
	case span < WarmUp:
		return Result{}, ErrTooShort
	case span > longest:
		return Result{}, ErrTooLong
	}
	return Result{Holdfast: replay(samples, new(sizing.Model)), Stock: replay(samples, NewStock(stock))}, nil
}

type recommender interface {
	Add(sizing.Sample)
	Recommend() (sizing.Recommendation, sizing.Known)
}

func replay(samples []sizing.Sample, r recommender) Outcome {
	var (
		requests    []Request
		cpu, memory tally
		start       = samples[0].At
		next        = start.Add(WarmUp)
	)
	for _, s := range samples {
		if !s.At.Before(next) {
			request := target(r)
			for ; !s.At.Before(next); next = next.Add(time.Hour) {
				requests = append(requests, Request{At: next, Resources: request})
				cpu.set(request.CPU)
				memory.set(request.Memory)
			}
		}
		today := int(s.At.Sub(start) / day)
		cpu.use(s.CPU, today)
		memory.use(s.Memory, today)
		r.Add(s)
	}
	return Outcome{
		Scores:   Scores{CPU: cpu.score(cpu.samples), Memory: memory.score(memory.days)},
		Requests: requests,
	}
}

func target(r recommender) sizing.Resources {
	recommendation, known := r.Recommend()
	request := recommendation.Target.AtLeast(sizing.Floor)
	if !known.CPU {
		request.CPU = sizing.Missing
	}
	if !known.Memory {
		request.Memory = sizing.Missing
	}
	return request
}
