package main

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

// A tally counts calls.
type tally struct {
	right, failed int
	firstFailure  error
}

func (t *tally) count(err error) {
	if err != nil {
		t.add(tally{failed: 1, firstFailure: err})
		return
	}
	t.right++
}

func (t *tally) add(other tally) {
	t.right += other.right
	t.failed += other.failed
	t.firstFailure = cmp.Or(t.firstFailure, other.firstFailure)
}

// A call makes one request, and returns an error unless the reply is right to the last byte.
type call func() error

// A dialer connects to a proxy. The connection lasts as long as the context.
type dialer func(ctx context.Context, proxy netip.Addr) (call, error)

// A workload is a number of connections, each with a number of calls in flight.
type workload struct {
	connections, streams int
	dial                 dialer
}

var http1Clients = workload{connections, 1, smallGet.dial}

// open returns a call for each stream.
func (w workload) open(ctx context.Context, proxy netip.Addr) (calls []call, err error) {
	dial := w.dial
	if w.streams == 1 { // Clients that multiplex do it themselves.
		dial = redialing(dial)
	}
	for range w.connections {
		c, err := dial(ctx, proxy)
		if err != nil {
			return nil, err
		}
		for range w.streams {
			calls = append(calls, c)
		}
	}
	return calls, nil
}

// redialing replaces the connection after a failure, so that what is left of one reply does not fail the next.
func redialing(dial dialer) dialer {
	return func(ctx context.Context, proxy netip.Addr) (call, error) {
		var (
			current call
			hangUp  context.CancelFunc
		)
		connect := func() (err error) {
			connCtx, cancel := context.WithCancel(ctx)
			hangUp = cancel
			current, err = dial(connCtx, proxy)
			return err
		}
		return func() (err error) {
			if current == nil {
				err = connect()
			}
			if err == nil {
				err = current()
			}
			if err != nil {
				hangUp()
				current = nil
			}
			return err
		}, connect()
	}
}

// inParallel runs a loop for each call, and adds up what they count.
func inParallel(calls []call, loop func(call, *tally)) (total tally) {
	var (
		wg sync.WaitGroup
		mu sync.Mutex
	)
	for _, c := range calls {
		wg.Go(func() {
			var t tally
			loop(c, &t)
			mu.Lock()
			defer mu.Unlock()
			total.add(t)
		})
	}
	wg.Wait()
	return total
}

// saturate repeats each call as soon as it returns.
func saturate(ctx context.Context, calls []call, length time.Duration) tally {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	return inParallel(calls, func(c call, t *tally) {
		for ok := true; ok; ok = ctx.Err() == nil {
			t.count(c())
		}
	})
}

const warmUpsPerTurn = 8

// warmUp lets the proxy open its connections to the pods.
func (a *testbed) warmUp(ctx context.Context, calls []call) tally {
	return saturate(ctx, calls, a.turn/warmUpsPerTurn)
}

// cpu is the turn whose figure is the proxy's microseconds of CPU for a call, under as much load as it takes.
func (w workload) cpu(ctx context.Context, a *testbed, c *proxy) (result, error) {
	calls, err := w.open(ctx, c.address)
	if err != nil {
		return result{}, err
	}
	return c.cpuUnder(a.warmUp(ctx, calls), func() (tally, error) { return saturate(ctx, calls, a.turn), nil })
}

func (c *proxy) cpuUnder(warmUp tally, load func() (tally, error)) (result, error) {
	var t tally
	span, err := usage.During(c.PID(), func() (err error) {
		t, err = load()
		return err
	})
	right := float64(t.right)
	t.add(warmUp)
	return result{tally: t, figure: float64(span.CPU.Microseconds()) / right, rate: right / span.Wall.Seconds()}, err
}
