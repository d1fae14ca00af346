// Package gateway is a Gateway API controller and its data plane in one process.
//
// Every replica watches the cluster, updates a graph, serves its table and saves it to
// disk. The leader also writes statuses. Nothing that is served depends on the election,
// or, once there has been a table, on the API server.
package gateway

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/gateway/proxy"
	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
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
	// StateDir is where the table is saved. Empty means nowhere.
	StateDir string
	// Proxy configures the data plane. Its Registerer is set to the Runtime's.
	Proxy proxy.Options
}

// A Gateway serves the Gateways and load balancers of one cluster.
type Gateway struct {
	elector   *election.Elector
	cluster   *cluster
	pods      *worker.Queue[types.NamespacedName]
	proxy     dataPlane
	metrics   *metrics
	statePath string
	ready     atomic.Bool

	// mu is held from an update until the proxy has its table, so no status runs ahead of traffic.
	mu    sync.RWMutex
	graph *graph.Graph
	table *table.Table
	// unserved are the table's listeners that the proxy could not serve.
	unserved     map[string]error
	statusQueues statusQueues
}

// A dataPlane is a [proxy.Proxy].
type dataPlane interface {
	Apply(*table.Table) (unserved map[string]error)
	Run(context.Context) error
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
		elector:   opts.Elector,
		cluster:   cluster,
		pods:      cluster.newPodReader(),
		proxy:     p,
		metrics:   newMetrics(opts.Registerer),
		statePath: statePath(opts),
		graph:     graph.New(opts.Addressing),
	}, nil
}

// Ready is true from the first table, even one from disk, until the drain begins. The loss of
// the API server does not change it: that would take every replica out of service at once.
func (g *Gateway) Ready() bool { return g.ready.Load() }

// Run serves until ctx ends, and returns when open requests have drained.
func (g *Gateway) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()

	synced := make(chan struct{})
	wg.Go(func() { g.cluster.watch(ctx, synced) })
	wg.Go(func() { g.pods.Run(ctx) })
	wg.Go(func() {
		defer g.ready.Store(false)
		// A table made from half of the objects would answer wrongly, and a replica that
		// cannot read the cluster must not lead.
		if g.start(ctx, synced) {
			updated := worker.NewSignal()
			defer close(updated)
			wg.Go(func() { g.elector.Run(ctx, g.writeStatusesWhileLeading) })
			wg.Go(func() { g.save(ctx, updated) })
			g.follow(ctx, updated)
		}
	})
	return g.proxy.Run(ctx)
}

// start serves the saved table while the cluster is slow to answer. It returns true once it serves the cluster's.
func (g *Gateway) start(ctx context.Context, synced <-chan struct{}) bool {
	log, patience := klog.FromContext(ctx), time.After(syncPatience)
	saved, restored := g.restore(ctx)
	g.ask(restored.Ask)
	if len(restored.Table.Listeners) == 0 {
		patience = nil
	}
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return false
		case <-patience:
			if first && g.savedAge() > staleAge && g.cluster.hasAnswered() {
				patience = time.After(staleSyncPatience)
				continue
			}
			g.metrics.fromDisk.Set(1)
			if g.serve(ctx, restored.Table); !g.ready.Swap(true) {
				log.Info("Serving the saved table until the cluster has been read",
					"path", g.statePath, "age", g.savedAge().Round(time.Second), "listeners", len(g.table.Listeners))
			}
			patience = g.rebind()
		case <-synced:
			objects := g.cluster.changes.take()
			for _, ref := range saved {
				if _, exists := objects[ref]; !exists {
					objects[ref] = nil
				}
			}
			g.update(ctx, objects)
			g.metrics.fromDisk.Set(0)
			g.ready.Store(true)
			log.Info("Serving the first table", "listeners", len(g.table.Listeners))
			return true
		}
	}
}

// follow keeps the proxy's table current. It waits for no timer: changes that
// arrive during one update are simply the next one's batch.
func (g *Gateway) follow(ctx context.Context, updated worker.Signal) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		if at := g.update(ctx, g.cluster.changes.take()); !at.IsZero() {
			again = time.After(time.Until(at))
		}
		updated.Send()
		select {
		case <-ctx.Done():
		case <-g.cluster.changes.arrived:
		case <-again:
		case <-g.rebind():
		}
	}
}

// update returns when to call it again, even if nothing changes.
func (g *Gateway) update(ctx context.Context, objects map[graph.Ref]graph.Object) (again time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	start := time.Now()
	result := g.graph.Update(start, objects)
	if result.Table != g.table || len(g.unserved) > 0 {
		g.serve(ctx, result.Table)
		g.metrics.applySeconds.Observe(time.Since(start).Seconds())
	}
	g.statusQueues.add(result.Restated)
	g.ask(result.Ask)
	return result.Again
}

func (g *Gateway) ask(pods []types.NamespacedName) {
	for _, name := range pods {
		g.pods.Add(name)
	}
}

func (g *Gateway) serve(ctx context.Context, t *table.Table) {
	before := g.unserved
	g.table, g.unserved = t, g.proxy.Apply(t)
	g.metrics.unserved.Set(float64(len(g.unserved)))
	for name, err := range g.unserved {
		if before[name] == nil {
			klog.FromContext(ctx).Error(err, "Cannot serve a listener; will keep trying", "listener", name)
		}
	}
	if !maps.EqualFunc(before, g.unserved, func(x, y error) bool { return x.Error() == y.Error() }) {
		g.statusQueues.add(g.statuses().Refs())
	}
}

// rebind fires when it is time to try the ports again that were in use.
func (g *Gateway) rebind() <-chan time.Time {
	if len(g.unserved) == 0 {
		return nil
	}
	return time.After(rebindInterval)
}
