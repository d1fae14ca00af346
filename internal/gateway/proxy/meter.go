package proxy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// durationBounds are the upper bounds of the histogram's buckets, in seconds.
var durationBounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60}

// meterID has only names from the table, so that no client can add a time series.
type meterID struct{ route, backend string }

// meter counts the traffic from one route to one backend. Until there is any, it has no time series.
type meter struct {
	id    meterID
	users int // guarded by the lock of meters
	used  atomic.Pointer[counts]
}

// meters has the meters that the current table uses. The zero value is empty.
type meters struct {
	mu   sync.Mutex
	byID map[meterID]*meter
}

func (ms *meters) take(id meterID) *meter {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if ms.byID == nil {
		ms.byID = map[meterID]*meter{}
	}
	m := ms.byID[id]
	if m == nil {
		m = &meter{id: id}
		ms.byID[id] = m
	}
	m.users++
	return m
}

func (ms *meters) release(m *meter) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if m.users--; m.users == 0 {
		delete(ms.byID, m.id)
	}
}

func (ms *meters) all() []*meter {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	return slices.Collect(maps.Values(ms.byID))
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
