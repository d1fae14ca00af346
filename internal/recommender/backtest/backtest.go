// Package backtest replays a workload's usage to holdfast's model and to the stock
// VPA's, and scores the requests that each would have set. A request rests on strictly
// earlier samples, and the first is set 48 hours after the first sample.
package backtest

import (
	"errors"
	"fmt"
	"slices"
	"sort"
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

// A Mode says how a recommendation becomes a request.
type Mode string

const (
	// Hourly sets the request to the steady target every hour, as no updater does.
	Hourly Mode = ""
	// Recreate replaces the pod whenever the stock updater would.
	Recreate Mode = "Recreate"
	// InPlace resizes the pod whenever the stock updater would.
	InPlace Mode = "InPlaceOrRecreate"
)

// Validate reports a mode that does not exist.
func (m Mode) Validate() error {
	if m != Hourly && m != Recreate && m != InPlace {
		return fmt.Errorf("the update mode is %q; it must be %s or %s", m, Recreate, InPlace)
	}
	return nil
}

// A Result is the backtest of one workload.
type Result struct {
	Mode            Mode
	Holdfast, Stock Outcome
}

// An Outcome is how one recommender fared on one workload.
type Outcome struct {
	Scores
	// Requests begin at the end of the warm-up. There is one for every hour if the mode
	// is Hourly, and else one for each update. Summarize does not need them.
	Requests []Request
}

// A Request is in force from At until the next one. Floors are applied. An amount is
// sizing.Missing until that resource has had a sample.
type Request struct {
	At time.Time
	sizing.Resources
}

// RequestAt returns the request in force at t. Both amounts are sizing.Missing before the first.
func (o Outcome) RequestAt(t time.Time) sizing.Resources {
	if i := sort.Search(len(o.Requests), func(i int) bool { return o.Requests[i].At.After(t) }); i > 0 {
		return o.Requests[i-1].Resources
	}
	return sizing.Resources{CPU: sizing.Missing, Memory: sizing.Missing}
}

// Run backtests one workload, whose samples are sorted by time.
func Run(samples []sizing.Sample, mode Mode, stock StockOptions) (Result, error) {
	if err := errors.Join(mode.Validate(), stock.Validate()); err != nil {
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
	return Result{Mode: mode, Holdfast: replay(samples, mode, newHoldfast(mode)), Stock: replay(samples, mode, NewStock(stock))}, nil
}

type recommender interface {
	Add(sizing.Sample)
	Recommend() (sizing.Recommendation, sizing.Known)
}

func replay(samples []sizing.Sample, mode Mode, r recommender) (o Outcome) {
	if mode == Hourly {
		o.Requests = everyHour(samples, r)
	} else {
		o.Requests = throughUpdater(samples, mode, r)
	}
	o.Scores = score(samples, o.Requests)
	return o
}

// floored applies the floors, and marks what is not known as sizing.Missing.
func floored(r sizing.Recommendation, known sizing.Known) sizing.Recommendation {
	r = r.AtLeast(sizing.Floor)
	if !known.CPU {
		r.Lower.CPU, r.Target.CPU, r.Upper.CPU = sizing.Missing, sizing.Missing, sizing.Missing
	}
	if !known.Memory {
		r.Lower.Memory, r.Target.Memory, r.Upper.Memory = sizing.Missing, sizing.Missing, sizing.Missing
	}
	return r
}
