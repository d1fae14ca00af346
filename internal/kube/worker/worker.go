// Package worker runs queued work in the background.
package worker

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// Options configure a [Queue].
type Options struct {
	// Workers is how many keys are worked on at once.
	Workers int
	// FirstRetry is the wait after a key's first failure. It doubles up to LastRetry.
	FirstRetry, LastRetry time.Duration
}

// A Queue is client-go's work queue with its workers. A key waits in it at most once. Give
// each kind of work its own, so that a backlog of one kind never delays another.
type Queue[K comparable] struct {
	workqueue.TypedRateLimitingInterface[K]
	workers int
	do      func(context.Context, K) error
}

// New returns a queue that must be Run. A key for which do fails is tried again.
func New[K comparable](opts Options, do func(context.Context, K) error) *Queue[K] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](opts.FirstRetry, opts.LastRetry)
	return &Queue[K]{workqueue.NewTypedRateLimitingQueue(backoff), opts.Workers, do}
}

// Run works until ctx ends. What is still queued then is dropped.
func (q *Queue[K]) Run(ctx context.Context) {
	var wg sync.WaitGroup
	for range q.workers {
		wg.Go(func() {
			for q.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	q.ShutDown()
	wg.Wait()
}

func (q *Queue[K]) next(ctx context.Context) bool {
	key, closed := q.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer q.Done(key)
	if q.do(ctx, key) != nil {
		q.AddRateLimited(key)
	} else {
		q.Forget(key)
	}
	return true
}
