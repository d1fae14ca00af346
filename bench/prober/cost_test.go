package main

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

func TestCostBetween(t *testing.T) {
	before := reading{at: second(0), Usage: usage.Usage{CPU: time.Second, PeakRSS: 10}, bytesRead: 100}
	after := reading{at: second(120), Usage: usage.Usage{CPU: 4 * time.Second, PeakRSS: 30}, bytesRead: 500}
	if got, want := costBetween(before, after), (cost{cpu: 1.5, read: 200, peak: 30}); got != want {
		t.Errorf("cost = %+v, want %+v", got, want)
	}
}

func TestShapeTimes(t *testing.T) {
	base := shape{2, 100}
	for s, want := range map[shape]float64{{2, 1000}: 10, {100, 50}: 50, {4, 300}: 6, {1, 50}: 1} {
		if got := s.times(base); got != want {
			t.Errorf("%v is %g times %v, want %g", s, got, base, want)
		}
	}
}
