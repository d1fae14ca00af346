// Package stats sums up samples.
package stats

import (
	"cmp"
	"slices"
)

// Median returns the middle sample, or the lower of the middle two. It never
// averages, so a sample may be a value that stands for "never". Like
// [slices.Min], it panics if there are none.
func Median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[(len(samples)-1)/2]
}

// Percentile returns the smallest sample that at least p percent of them do not exceed.
func Percentile[T cmp.Ordered](samples []T, p int) T {
	return slices.Sorted(slices.Values(samples))[(len(samples)*p+99)/100-1]
}

// Count returns the number of samples that match.
func Count[T any](samples []T, match func(T) bool) (n int) {
	for _, s := range samples {
		if match(s) {
			n++
		}
	}
	return n
}
