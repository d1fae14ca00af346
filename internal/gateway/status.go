package gateway

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// comparePause keeps each write of a burst from causing a comparison of all statuses.
	comparePause = 50 * time.Millisecond
	// firstRetry and lastRetry bound the wait before a failed write is tried again.
	firstRetry, lastRetry = 100 * time.Millisecond, 30 * time.Second
	// retryAfterChange is that wait once an object has changed, which may have fixed the cause.
	retryAfterChange = time.Second
)

// writeStatuses compares every status with what is served, after each change. So it also
// repairs one that someone else overwrote, or that the last leader never wrote.
func (g *Gateway) writeStatuses(ctx context.Context) {
	klog.FromContext(ctx).Info("Writing statuses as the leader")
	g.metrics.leader.Set(1)
	defer g.metrics.leader.Set(0)

	var wg sync.WaitGroup
	defer wg.Wait()
	var writers []func()
	for _, r := range g.cluster.resources {
		writers = append(writers, r.startStatusWriter(ctx, g, &wg))
	}
	for ctx.Err() == nil {
		if g.served.Load() != nil {
			for _, queueStale := range writers {
				queueStale()
			}
		}
		_ = worker.Sleep(ctx, comparePause)
		select {
		case <-ctx.Done():
		case <-g.cluster.statusStale:
		}
	}
}

func (g *Gateway) statuses() graph.Statuses {
	served := g.served.Load()
	return graph.Statuses{Graph: served.graph, Unserved: served.unserved, Now: metav1.Now()}
}

// startStatusWriter returns a function that queues each object whose status is wrong.
func (r *resource[T]) startStatusWriter(ctx context.Context, g *Gateway, wg *sync.WaitGroup) (queueStale func()) {
	if r.status == nil {
		return func() {}
	}
	queue := worker.New(worker.Options{Workers: max(1, r.writers), FirstRetry: firstRetry, LastRetry: lastRetry},
		func(ctx context.Context, name cache.ObjectName) error { return r.writeStatus(ctx, g, name) })
	wg.Go(func() { queue.Run(ctx) })
	return func() {
		var upToDate T
		statuses := g.statuses()
		for _, obj := range r.informer.List() {
			if r.status(statuses, obj) == upToDate {
				continue
			}
			if name := cache.MetaObjectToName(obj); queue.NumRequeues(name) == 0 {
				queue.Add(name)
			} else {
				queue.AddAfter(name, retryAfterChange)
			}
		}
	}
}

// writeStatus computes the status again, since object and graph may have changed in the queue.
func (r *resource[T]) writeStatus(ctx context.Context, g *Gateway, name cache.ObjectName) error {
	obj, found := r.informer.Get(name)
	if !found {
		return nil
	}
	var upToDate T
	if obj = r.status(g.statuses(), obj); obj == upToDate {
		return nil
	}
	err := r.client.Put().NamespaceIfScoped(name.Namespace, name.Namespace != "").
		Resource(r.name).Name(name.Name).SubResource("status").Body(obj).Timeout(requestTimeout).Do(ctx).Error()
	// A conflict or a missing object means that the cache is behind. It catches up before the retry.
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		g.metrics.failedWrites.WithLabelValues(r.name).Inc()
		klog.FromContext(ctx).Error(err, "Cannot write a status; will try again", "resource", r.name, "name", name.String())
	}
	return err
}
