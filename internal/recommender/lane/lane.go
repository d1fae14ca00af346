// Package lane runs one kind of work on workers of its own, so that a backlog of one
// kind never stands in front of another.
package lane

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// The bounds of the wait before failed work is tried again.
const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 5 * time.Minute
)

// A Lane is a queue in which a key waits at most once.
type Lane[K comparable] struct {
	queue   workqueue.TypedRateLimitingInterface[K]
	workers int
	do      func(context.Context, K) error
}

// New returns a lane that must be Run. Work for which do fails is tried again.
func New[K comparable](workers int, do func(context.Context, K) error) *Lane[K] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetry, lastRetry)
	return &Lane[K]{queue: workqueue.NewTypedRateLimitingQueue(backoff), workers: workers, do: do}
}

// Add queues a key, and never blocks.
func (l *Lane[K]) Add(key K) { l.queue.Add(key) }

// Run works until ctx ends. What is still queued then is dropped.
func (l *Lane[K]) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for range l.workers {
		wg.Go(func() {
			for l.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	l.queue.ShutDown()
	wg.Wait()
}

func (l *Lane[K]) next(ctx context.Context) bool {
	key, closed := l.queue.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer l.queue.Done(key)
	if l.do(ctx, key) != nil {
		l.queue.AddRateLimited(key)
	} else {
		l.queue.Forget(key)
	}
	return true
}
