package gateway

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// firstRetry and lastRetry bound the wait before a failed request is tried again.
	firstRetry, lastRetry = 100 * time.Millisecond, 30 * time.Second
	// retryAfterChange is that wait once an object has changed, which may have fixed the cause.
	retryAfterChange = time.Second
)

// statusQueues have the objects whose status is to be checked. They are nil unless the replica leads.
type statusQueues map[graph.Kind]*worker.Queue[types.NamespacedName]

func (queues statusQueues) add(refs []graph.Ref) {
	for _, ref := range refs {
		switch queue := queues[ref.Kind]; {
		case queue == nil:
		case queue.NumRequeues(ref.NamespacedName) == 0:
			queue.Add(ref.NamespacedName)
		default:
			queue.AddAfter(ref.NamespacedName, retryAfterChange)
		}
	}
}

func (g *Gateway) writeStatusesWhileLeading(ctx context.Context) {
	g.elector.WhileLeading(ctx, func(leading context.Context) {
		leading, stop := context.WithCancel(leading)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		g.writeStatuses(leading)
	})
}

// writeStatuses checks every status once, and again whenever its object or the graph changes it. So it also
// repairs one that someone else overwrote, or that the last leader never wrote.
func (g *Gateway) writeStatuses(ctx context.Context) {
	klog.FromContext(ctx).Info("Writing statuses as the leader")
	g.metrics.leader.Set(1)
	defer g.metrics.leader.Set(0)

	var wg sync.WaitGroup
	queues := statusQueues{}
	for _, r := range g.cluster.resources() {
		if r.writers > 0 {
			queue := worker.New(worker.Options{Workers: r.writers, FirstRetry: firstRetry, LastRetry: lastRetry},
				func(ctx context.Context, name types.NamespacedName) error { return g.writeStatus(ctx, r, name) })
			queues[r.kind()] = queue
			wg.Go(func() { queue.Run(ctx) })
		}
	}
	g.setStatusQueues(queues)
	wg.Wait()
	g.setStatusQueues(nil)
}

func (g *Gateway) setStatusQueues(queues statusQueues) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.statusQueues = queues
	queues.add(g.statuses().Refs())
}

// statuses needs the lock.
func (g *Gateway) statuses() graph.Statuses {
	return graph.Statuses{Graph: g.graph, Unserved: g.unserved, Now: metav1.Now()}
}

func (g *Gateway) writeStatus(ctx context.Context, r *resource, name types.NamespacedName) error {
	g.mu.RLock()
	obj := g.statuses().Of(graph.Ref{Kind: r.kind(), NamespacedName: name})
	g.mu.RUnlock()
	if obj == nil {
		return nil
	}
	err := r.client.Put().NamespaceIfScoped(name.Namespace, name.Namespace != "").
		Resource(r.name).Name(name.Name).SubResource("status").Body(obj).Timeout(requestTimeout).Do(ctx).Error()
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return nil // The watch is behind. What it brings next has the status checked again.
	case err != nil && ctx.Err() == nil:
		g.metrics.failedWrites.WithLabelValues(r.name).Inc()
		klog.FromContext(ctx).Error(err, "Cannot write a status; will try again", "resource", r.name, "name", name.String())
	}
	return err
}
