// Package gateway is a Gateway API controller and its data plane in one process.
//
// Every replica watches the cluster, builds a graph and serves its table. The
// leader also writes statuses. Nothing that is served depends on the election, or,
// once the first table is built, on the API server.
package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// LeaseName is the name of the election Lease.
const LeaseName = "holdfast-gateway"

// rebindInterval is how soon a port that was in use is tried again.
const rebindInterval = time.Second

// Options configure a Gateway.
type Options struct {
	daemon.Runtime
	Addressing graph.Addressing
	// ServiceSyncs is how many statuses of Services are written at once. Zero means one.
	ServiceSyncs int
	// Proxy configures the data plane. Its Registerer is set to the Runtime's.
	Proxy proxy.Options
}

// A Gateway serves the Gateways and load balancers of one cluster.
type Gateway struct {
	elector *election.Elector
	cluster *cluster
	builder graph.Builder
	proxy   dataPlane
	metrics *metrics
	// served is stored after the proxy has the table, so no status runs ahead of traffic.
	served atomic.Pointer[servedGraph]
	ready  atomic.Bool
}

// A dataPlane is a [proxy.Proxy].
type dataPlane interface {
	Apply(*table.Table) (unserved map[string]error)
	Run(context.Context) error
}

// A servedGraph is a graph, and the listeners of its table that could not be served.
type servedGraph struct {
	graph    *graph.Graph
	unserved map[string]error
}

// New returns a Gateway that has made no request yet.
func New(opts Options) (*Gateway, error) {
	cluster, err := newCluster(opts.Cluster, opts.ServiceSyncs)
	if err != nil {
		return nil, err
	}
	opts.Proxy.Registerer = opts.Registerer
	p, err := proxy.New(opts.Proxy)
	if err != nil {
		return nil, err
	}
	return &Gateway{
		elector: opts.Elector,
		cluster: cluster,
		builder: graph.Builder{Addressing: opts.Addressing},
		proxy:   p,
		metrics: newMetrics(opts.Registerer),
	}, nil
}

// Ready is true from the first table until the drain begins. The loss of the API
// server does not change it: that would take every replica out of service at once.
func (g *Gateway) Ready() bool { return g.ready.Load() }

// Run serves until ctx ends, and returns when open requests have drained.
func (g *Gateway) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()

	// Both loops wait for the caches. A table built from half of the objects would answer
	// wrongly, and a replica that cannot read the cluster must not lead.
	wg.Go(func() {
		informer.RunAll(ctx, g.cluster.resources, func() {
			wg.Go(func() { g.elector.Run(ctx, g.writeStatusesWhileLeading) })
			g.buildTables(ctx)
		})
	})
	return g.proxy.Run(ctx)
}

func (g *Gateway) writeStatusesWhileLeading(ctx context.Context) {
	g.elector.WhileLeading(ctx, func(leading context.Context) {
		leading, stop := context.WithCancel(leading)
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		g.writeStatuses(leading)
	})
}

// buildTables keeps the proxy's table current. It waits for no timer: changes that
// arrive during one build are simply the next one's batch.
func (g *Gateway) buildTables(ctx context.Context) {
	defer g.ready.Store(false)
	var current servedGraph
	for ctx.Err() == nil {
		if stale := g.cluster.changes.take(current.graph); stale || len(current.unserved) > 0 {
			current = g.apply(ctx, current, stale)
			g.served.Store(new(current))
			g.cluster.statusStale.Send()
			if !g.ready.Swap(true) {
				klog.FromContext(ctx).Info("Serving the first table", "listeners", len(current.graph.Table.Listeners))
			}
		}
		var rebind <-chan time.Time
		if len(current.unserved) > 0 {
			rebind = time.After(rebindInterval)
		}
		select {
		case <-ctx.Done():
		case <-g.cluster.changes.arrived:
		case <-rebind:
		}
	}
}

func (g *Gateway) apply(ctx context.Context, last servedGraph, rebuild bool) servedGraph {
	start := time.Now()
	next := last
	if rebuild {
		next.graph = g.builder.Build(g.cluster.objects())
	}
	next.unserved = g.proxy.Apply(next.graph.Table)
	g.metrics.applySeconds.Observe(time.Since(start).Seconds())
	g.metrics.unserved.Set(float64(len(next.unserved)))
	for name, err := range next.unserved {
		if last.unserved[name] == nil {
			klog.FromContext(ctx).Error(err, "Cannot serve a listener; will keep trying", "listener", name)
		}
	}
	return next
}
