package proxy

import (
	"slices"
	"sync/atomic"
	"time"
)

// durationBounds are the upper bounds of the histogram's buckets, in seconds.
var durationBounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

// meterID has only names from the table, so that no client can add a time series.
type meterID struct{ route, backend string }

// meter counts the traffic from one route to one backend. Until there is any, it is one word and no time series.
type meter struct {
	used atomic.Pointer[counts]
}

func (m *meter) counts() *counts {
	if c := m.used.Load(); c != nil {
		return c
	}
	m.used.CompareAndSwap(nil, &counts{})
	return m.used.Load()
}

type counts struct {
	byClass        [5]atomic.Uint64 // of status, from 1xx
	byDuration     [len(durationBounds) + 1]atomic.Uint64
	microseconds   atomic.Uint64
	streams        atomic.Uint64
	failures       [failureKinds]atomic.Uint64
	received, sent atomic.Uint64
}

func (c *counts) addRequest(status int, took time.Duration, f failure) {
	c.byClass[min(max(status/100, 1), len(c.byClass))-1].Add(1)
	bucket, _ := slices.BinarySearch(durationBounds[:], took.Seconds())
	c.byDuration[bucket].Add(1)
	c.microseconds.Add(uint64(took.Microseconds()))
	c.addFailure(f)
}

func (c *counts) addStream(f failure) {
	c.streams.Add(1)
	c.addFailure(f)
}

func (c *counts) addFailure(f failure) {
	if f != noFailure {
		c.failures[f].Add(1)
	}
}
