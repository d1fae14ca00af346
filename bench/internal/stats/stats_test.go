package stats

import "testing"

func TestPercentile(t *testing.T) {
	for count, want := range map[int]int{1: 1, 99: 99, 100: 99, 101: 100, 200: 198} {
		var samples []int
		for i := range count {
			samples = append(samples, count-i)
		}
		if got := Percentile(samples, 99); got != want {
			t.Errorf("the 99th percentile of 1 to %d is %d, want %d", count, got, want)
		}
	}
}

func TestMedian(t *testing.T) {
	for want, samples := range map[int][]int{7: {7}, 2: {9, 1, 2}, 3: {9, 4, 1, 3}} {
		if got := Median(samples); got != want {
			t.Errorf("Median(%v) = %d, want %d", samples, got, want)
		}
	}
}
