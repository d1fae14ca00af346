package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/stats"
)

// tailLatency gives every proxy the same load: half of what holdfast can take.
func tailLatency(ctx context.Context, a *testbed, c *proxy) (result, error) {
	if a.capacity == 0 {
		var err error
		if a.capacity, err = a.measureCapacity(ctx); err != nil {
			return result{}, err
		}
	}
	calls, err := http1Clients.open(ctx, c.address)
	if err != nil {
		return result{}, err
	}
	warm, began := a.warmUp(ctx, calls), time.Now()
	interval := time.Duration(float64(time.Second) / (a.capacity / 2))
	latencies, t, err := openLoop(calls, interval, max(1, int(a.turn/interval)))
	if err != nil {
		return result{}, err
	}
	rate := float64(t.right) / time.Since(began).Seconds()
	t.add(warm)
	return result{tally: t, figure: milliseconds(stats.Percentile(latencies, 99)), rate: rate}, nil
}

func (a *testbed) measureCapacity(ctx context.Context) (float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var results []result
	for range 3 {
		got, err := http1Load.cpu(ctx, a, a.proxies[holdfast])
		if err := errors.Join(err, got.firstFailure); err != nil {
			return 0, fmt.Errorf("find the load that holdfast can take: %w", err)
		}
		results = append(results, got)
	}
	return stats.Median(rates(results)), nil
}

// openLoop makes n calls, one due at every interval. A latency runs from when the call was due, not from when a
// connection was free for it, so a stall is charged for every call that it delays.
func openLoop(calls []call, interval time.Duration, n int) ([]time.Duration, tally, error) {
	began := time.Now()
	dueAt := func(i int) time.Time { return began.Add(time.Duration(i+1) * interval) }
	ticker, err := newFineTicker(interval)
	if err != nil {
		return nil, tally{}, err
	}
	defer ticker.Close()
	due := make(chan int, n)
	go func() {
		defer close(due)
		for i := 0; i < n && err == nil; {
			_, err = ticker.Read(make([]byte, 8))
			for now := time.Now(); i < n && !dueAt(i).After(now); i++ {
				due <- i
			}
		}
	}()
	latencies := make([]time.Duration, n)
	t := inParallel(calls, func(c call, t *tally) {
		for i := range due {
			t.count(c())
			latencies[i] = time.Since(dueAt(i))
		}
	})
	return latencies, t, err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
