package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
)

const (
	// routeWriters is how many statuses of one kind of route are written at once.
	routeWriters = 4
	// reviewPause keeps a burst of writes from causing a review of all objects each.
	reviewPause = 50 * time.Millisecond
)

// A reporter keeps statuses true to what is served, while this replica leads. It
// never holds up a table.
type reporter struct {
	cluster      *cluster
	serviceSyncs int
	metrics      *metrics
	latest       atomic.Pointer[outcome]
}

func newReporter(cluster *cluster, serviceSyncs int, metrics *metrics) *reporter {
	return &reporter{cluster: cluster, serviceSyncs: serviceSyncs, metrics: metrics}
}

// publish takes an outcome that is being served, so no status runs ahead of traffic.
func (r *reporter) publish(o outcome) {
	r.latest.Store(&o)
	r.cluster.touched.send()
}

func (r *reporter) statuses() graph.Statuses {
	latest := r.latest.Load()
	return graph.Statuses{Graph: latest.graph, Unserved: latest.unserved, Now: metav1.Now()}
}

func (r *reporter) run(ctx context.Context, elector *election.Elector) {
	elector.WhileLeading(ctx, func(leading context.Context) {
		leading, stop := context.WithCancel(leading)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		r.lead(leading)
	})
}

// lead reviews every status after each change. So it also repairs one that someone
// else overwrote, or that the last leader never got to.
func (r *reporter) lead(ctx context.Context) {
	klog.FromContext(ctx).Info("Writing statuses as the leader")
	r.metrics.leader.Set(1)
	defer r.metrics.leader.Set(0)

	c := r.cluster
	writers := []reviewer{
		newWriter(r, &c.classes, graph.Statuses.GatewayClass, 1),
		newWriter(r, &c.gateways, graph.Statuses.Gateway, 1),
		newWriter(r, &c.httpRoutes, graph.Statuses.HTTPRoute, routeWriters),
		newWriter(r, &c.grpcRoutes, graph.Statuses.GRPCRoute, routeWriters),
		newWriter(r, &c.tlsRoutes, graph.Statuses.TLSRoute, routeWriters),
		newWriter(r, &c.tcpRoutes, graph.Statuses.TCPRoute, routeWriters),
		newWriter(r, &c.policies, graph.Statuses.Policy, 1),
		newWriter(r, &c.tlsPolicies, graph.Statuses.BackendTLSPolicy, 1),
		newWriter(r, &c.services, graph.Statuses.Service, r.serviceSyncs),
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	for _, w := range writers {
		wg.Go(func() { w.run(ctx) })
	}
	for ctx.Err() == nil {
		if r.latest.Load() != nil {
			for _, w := range writers {
				w.review()
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(reviewPause):
		}
		select {
		case <-ctx.Done():
		case <-c.touched:
		}
	}
}
