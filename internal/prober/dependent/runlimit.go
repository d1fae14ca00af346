package dependent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// stopsKept is more than the tenants of a host.
	stopsKept = 1024
	// slowStopLife is how long a host that was only seen to be slow gets no short run. Without
	// an end to that, one bad moment would leave its tenants' certificates unsigned for good.
	slowStopLife = time.Hour
)

// stop is a controller manager's way from being scaled down to having no ready replica.
type stop struct{ asked, done time.Time }

// runLimiter admits as many short runs at once as the host has been seen to stop in
// time, in the order in which they ask. The zero value is ready to use.
type runLimiter struct {
	mu      sync.Mutex
	stops   []stop // in the order of their ends
	queue   []worker.Signal
	running int
}

func (l *runLimiter) observe(s stop) {
	l.update(func() { l.stops = append(l.stops[max(0, len(l.stops)+1-stopsKept):], s) })
}

// acquire waits for the turn of a run that must stop within the given time. It fails if the
// host is too slow for even one such run. Unless it fails, the caller must call release.
func (l *runLimiter) acquire(ctx context.Context, within time.Duration) error {
	turn := worker.NewSignal()
	l.update(func() { l.queue = append(l.queue, turn) })
	defer l.update(func() { l.queue = slices.DeleteFunc(l.queue, func(s worker.Signal) bool { return s == turn }) })
	for {
		select {
		case <-turn:
		case <-ctx.Done():
			return ctx.Err()
		}
		if admitted, err := l.admit(within); admitted || err != nil {
			return err
		}
	}
}

func (l *runLimiter) release() { l.update(func() { l.running-- }) }

// update makes a change, and has the first in the queue look again.
func (l *runLimiter) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change(); len(l.queue) > 0 {
		l.queue[0].Send()
	}
}

func (l *runLimiter) admit(within time.Duration) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch capacity := l.capacity(within); {
	case capacity == 0:
		return false, fmt.Errorf("this host has not been seen to stop a controller manager within %v", within)
	case l.running >= capacity:
		return false, nil
	}
	l.running++
	return true, nil
}

// capacity is the most stops that began and ended in one span of the given length. A
// process that has seen no recent stop, as after a restart, tries one.
func (l *runLimiter) capacity(within time.Duration) (most int) {
	if len(l.stops) == 0 || time.Since(l.stops[len(l.stops)-1].done) >= slowStopLife {
		most = 1
	}
	for _, first := range l.stops {
		n, end := 0, first.asked.Add(within)
		for _, s := range l.stops {
			if !s.asked.Before(first.asked) && !s.done.After(end) {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}
