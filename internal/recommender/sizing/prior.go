package sizing

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A Prior is what a checkpoint of the stock recommender knows.
type Prior struct {
	// CPU is the histogram of usage, and Memory that of daily peaks. Only the ratios
	// of the weights matter.
	CPU, Memory []Weighted
	// First and Last are the times of the oldest and the newest of the Samples.
	First, Last time.Time
	Samples     int
}

// Weighted is a bucket of a histogram: its upper edge, in millicores or bytes, and its weight.
type Weighted struct {
	Value  int64
	Weight float64
}

// FromPrior returns a model that carries on from a stock checkpoint.
//
// A histogram has no order in time, so the model is given made-up hours. They put its
// target at the 90th percentile with a margin, as stock's is, and leave a request that
// stock has set within the bounds. Real hours then push them out.
func FromPrior(p Prior) *Model {
	// Stock takes a sample a minute, and trusts the lesser of these two as well.
	hours := min(int((millis(p.Last)-millis(p.First))/hour), p.Samples/60)
	hours = min(max(hours, 0), remembered)

	cpuMedian, cpuHigh := percentiles(p.CPU, MostCPU)
	memoryMedian, memoryHigh := percentiles(p.Memory, MostMemory)
	m := new(Model)
	for ago := hours; ago >= 0; ago-- {
		s := Sample{At: p.Last.Add(-time.Duration(ago) * time.Hour), CPU: cpuMedian, Memory: memoryMedian}
		if ago%3 == 1 || hours == 0 {
			s.CPU = cpuHigh
		}
		if ago%day == 0 {
			s.Memory = memoryHigh
		}
		m.Add(s)
	}
	m.cpu.follower = follower{} // The made-up hours say nothing of how to follow the load.
	return m
}

// percentiles returns the 50th and the 90th, or Missing for an empty histogram.
func percentiles(buckets []Weighted, most int64) (median, high int64) {
	buckets = slices.DeleteFunc(slices.Clone(buckets), func(b Weighted) bool {
		return b.Value < 0 || b.Value > most || b.Weight <= 0 || math.IsNaN(b.Weight) || math.IsInf(b.Weight, 0)
	})
	slices.SortFunc(buckets, func(a, b Weighted) int { return cmp.Compare(a.Value, b.Value) })
	var total, below float64
	for _, b := range buckets {
		total += b.Weight
	}
	median, high = Missing, Missing
	for _, b := range buckets {
		if below < 0.5*total {
			median = b.Value
		}
		if below < 0.9*total {
			high = b.Value
		}
		below += b.Weight
	}
	return median, high
}
