package main

import (
	"slices"
	"testing"
)

func TestSizes(t *testing.T) {
	for pods, want := range map[int][]int32{1: {1}, 200: {100, 100}, 250: {100, 100, 50}} {
		if got := (workload{pods: pods}).sizes(); !slices.Equal(got, want) {
			t.Errorf("%d pods are split into %v, want %v", pods, got, want)
		}
	}
}
