package simulator

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Summary is what [Search] has found.
type Summary struct {
	Histories int
	Tally
	// Broken is the number of histories that have broken each promise.
	Broken [Promises]int
	// Failures are in the order of their histories, and not yet shrunk.
	Failures []Failure
}

// Search checks the first histories of a seed, on all cores. If ctx ends, it returns
// what it has found until then.
func Search(ctx context.Context, seed uint64, histories int) (Summary, error) {
	type numbered struct {
		number int64
		Failure
	}
	type share struct {
		Summary
		failures []numbered
	}
	shares := make([]share, runtime.GOMAXPROCS(0))
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for i := range shares {
		group.Go(func() error {
			s := &shares[i]
			for number := next.Add(1) - 1; number < int64(histories) && ctx.Err() == nil; number = next.Add(1) - 1 {
				h := Draw(seed, uint64(number))
				report, err := Check(h)
				if err != nil {
					return fmt.Errorf("%s: %w", h.Name, err)
				}
				s.Histories++
				s.Add(report.Tally)
				var broken [Promises]bool
				for _, v := range report.Violations {
					if !broken[v.Promise] {
						broken[v.Promise], s.failures = true, append(s.failures, numbered{number, Failure{h, v}})
					}
				}
			}
			return nil
		})
	}
	err := group.Wait()

	var sum Summary
	var failures []numbered
	for _, s := range shares {
		sum.Histories += s.Histories
		sum.Add(s.Tally)
		failures = append(failures, s.failures...)
	}
	slices.SortStableFunc(failures, func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
	for _, f := range failures {
		sum.Broken[f.Promise]++
		sum.Failures = append(sum.Failures, f.Failure)
	}
	return sum, err
}

// Examples shrinks the first failures of each promise, up to that many, and returns
// those that differ.
func (s Summary) Examples(each int) []Failure {
	var examples []Failure
	var taken [Promises]int
	for _, f := range s.Failures {
		if taken[f.Promise]++; taken[f.Promise] > each {
			continue
		}
		f = Shrink(f)
		if !slices.ContainsFunc(examples, func(e Failure) bool { return e.Scenario.String() == f.Scenario.String() }) {
			examples = append(examples, f)
		}
	}
	return examples
}
