package gateway

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

// The bounds of the wait before a failed write is tried again.
const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// reviewedRetry is that wait once something has changed, which may be the cure.
const reviewedRetry = time.Second

// reviewer is a writer of any kind.
type reviewer interface {
	review()
	run(context.Context)
}

// A writer writes the statuses of one kind, for one term as leader.
type writer[T object] struct {
	reporter *reporter
	resource *resource[T]
	// update returns nil if there is nothing to write.
	update  func(graph.Statuses, T) T
	workers int
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

func newWriter[T object](r *reporter, resource *resource[T], update func(graph.Statuses, T) T, workers int) *writer[T] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](firstRetry, lastRetry)
	return &writer[T]{reporter: r, resource: resource, update: update, workers: workers, queue: workqueue.NewTypedRateLimitingQueue(backoff)}
}

// review queues each object whose status is wrong, at the pace of its retries if it has any.
func (w *writer[T]) review() {
	var nothing T
	statuses := w.reporter.statuses()
	for _, obj := range w.resource.list() {
		if w.update(statuses, obj) == nothing {
			continue
		}
		if name := cache.MetaObjectToName(obj); w.queue.NumRequeues(name) == 0 {
			w.queue.Add(name)
		} else {
			w.queue.AddAfter(name, reviewedRetry)
		}
	}
}

func (w *writer[T]) run(ctx context.Context) {
	var wg sync.WaitGroup
	for range w.workers {
		wg.Go(func() {
			for ctx.Err() == nil {
				w.writeNext(ctx)
			}
		})
	}
	<-ctx.Done()
	w.queue.ShutDown()
	wg.Wait()
}

func (w *writer[T]) writeNext(ctx context.Context) {
	name, closed := w.queue.Get()
	if closed {
		return
	}
	defer w.queue.Done(name)

	switch err := w.write(ctx, name); {
	case err == nil || ctx.Err() != nil:
		w.queue.Forget(name)
	case apierrors.IsConflict(err) || apierrors.IsNotFound(err):
		w.queue.AddRateLimited(name) // By then the copy will have caught up.
	default:
		w.reporter.metrics.failedWrites.WithLabelValues(w.resource.name).Inc()
		klog.FromContext(ctx).Error(err, "Cannot write a status; will try again", "resource", w.resource.name, "name", name.String())
		w.queue.AddRateLimited(name)
	}
}

// write decides afresh, since object and graph may both have changed in the queue.
func (w *writer[T]) write(ctx context.Context, name cache.ObjectName) error {
	obj, found := w.resource.get(name)
	if !found {
		return nil
	}
	var nothing T
	if updated := w.update(w.reporter.statuses(), obj); updated != nothing {
		return w.resource.updateStatus(ctx, updated)
	}
	return nil
}
