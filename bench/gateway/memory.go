package main

import (
	"context"
	"fmt"
	"os"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// idleConnections stays under the gateway's default limit for one client.
const idleConnections = 8000

func peakBytes(pid int) (int64, error) {
	u, err := usage.Of(pid)
	return u.PeakRSS, err
}

func residentBytes(pid int) (int64, error) {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	if err != nil {
		return 0, err
	}
	var size, pages int64
	_, err = fmt.Sscan(string(statm), &size, &pages)
	return pages * int64(os.Getpagesize()), err
}

func memoryAfterLoad(bytesOf func(pid int) (int64, error)) turn {
	return func(ctx context.Context, a *testbed, c *proxy) (result, error) {
		got, err := http1Load.cpu(ctx, a, c)
		if err != nil {
			return got, err
		}
		bytes, err := bytesOf(c.PID())
		return result{tally: got.tally, figure: float64(bytes) / (1 << 20)}, err
	}
}

// idleMemory restarts the proxy, or it would fit the connections into memory that earlier turns have left free.
func idleMemory(ctx context.Context, a *testbed, c *proxy) (result, error) {
	c.Kill()
	if err := c.start(ctx); err != nil {
		return result{}, err
	}
	// What a proxy needs for any requests at all is not the cost of a connection.
	busy, err := workload{4, 1, smallGet.dial}.open(ctx, c.address)
	if err != nil {
		return result{}, err
	}
	t := a.warmUp(ctx, busy)
	before, err := residentBytes(c.PID())
	if err != nil {
		return result{}, err
	}

	idle := make([]call, idleConnections)
	for i := range idle {
		if idle[i], err = smallGet.dial(ctx, c.address); err != nil {
			return result{}, err
		}
		t.count(idle[i]())
	}
	lab.Sleep(ctx, a.turn)
	after, err := residentBytes(c.PID())
	// A connection that the proxy has closed costs nothing.
	for i := 0; i < len(idle); i += 10 {
		t.count(idle[i]())
	}
	return result{tally: t, figure: float64(after-before) / 1024 / idleConnections}, err
}
