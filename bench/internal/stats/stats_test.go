package stats

import "testing"

func TestMedian(t *testing.T) {
	for want, samples := range map[int][]int{7: {7}, 2: {9, 1, 2}, 3: {9, 4, 1, 3}} {
		if got := Median(samples); got != want {
			t.Errorf("Median(%v) = %d, want %d", samples, got, want)
		}
	}
}
