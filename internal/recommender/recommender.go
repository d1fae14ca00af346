// Package recommender fills in the recommendations of VerticalPodAutoscalers.
//
// Every replica watches the cluster. A new leader starts from the checkpoints,
// and makes a pass in each interval: it reads the usage of all pods, and refreshes each
// VPA. A change to a VPA, or an OOM kill, refreshes that one at once. A refresh only
// computes; all requests are left to work queues, one for each urgency.
package recommender

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
)

// LeaseName returns the name of the election Lease of the recommender with this name.
func LeaseName(recommender string) string { return "holdfast-recommender-" + recommender }

// Options configure a Recommender.
type Options struct {
	// Runtime.ObserveOnly takes every VPA in the Scope's namespaces, and writes nothing.
	daemon.Runtime

	// Scope names the recommender, and its namespaces.
	Scope    cluster.Scope
	Settings advice.Settings
	// Interval is the time between passes.
	Interval time.Duration
	// StatusWorkers is how many routine statuses are written at once.
	StatusWorkers int
	// CheckpointRate is how many routine checkpoints are written in a second, at most.
	CheckpointRate float32

	// Prometheus, unless nil, is asked for HistoryLength of usage.
	Prometheus    *history.Prometheus
	HistoryLength time.Duration
}

// A Recommender is one replica.
type Recommender struct {
	opts    Options
	client  *cluster.Client
	view    *cluster.View
	metrics *metrics
	events  *events.Writer
	ready   atomic.Bool
	session atomic.Pointer[leaderSession] // nil on a standby
}

// New returns a Recommender. It makes no request.
func New(opts Options) (*Recommender, error) {
	client, err := cluster.NewClient(opts.Cluster)
	if err != nil {
		return nil, err
	}
	r := &Recommender{opts: opts, client: client}
	scope := opts.Scope
	if opts.ObserveOnly {
		scope.Recommender = ""
	}
	r.view = cluster.NewView(client, scope, r.refreshIfLeading)
	r.metrics = newMetrics(opts.Registerer, r.session.Load)
	if r.events, err = events.NewWriter(opts.Cluster, "holdfast-recommender", types.NamespacedName{}); err != nil {
		return nil, err
	}
	r.events.Failed = r.metrics.errors.WithLabelValues(recordingEvent.label).Inc
	return r, nil
}

// Ready reports whether the replica has read the cluster.
func (r *Recommender) Ready() bool { return r.ready.Load() }

// Run works until ctx ends.
func (r *Recommender) Run(ctx context.Context) error {
	r.opts.Elector.Run(ctx, r.run)
	return nil
}

func (r *Recommender) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { r.events.Run(ctx) })
	r.view.Run(ctx, func() {
		r.ready.Store(true)
		r.opts.Elector.WhileLeading(ctx, func(leading context.Context) { r.lead(ctx, leading) })
	})
}

// lead runs one session. It keeps nothing for the next, since another replica may have
// led in between.
func (r *Recommender) lead(ctx, leading context.Context) {
	work, stop := context.WithCancel(leading)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	l := newLeaderSession(work, r)
	r.session.Store(l)
	defer r.session.Store(nil)
	l.run(work)
	l.flush(leading) // The last checkpoints are written after ctx has ended.
}

func (r *Recommender) refreshIfLeading(vpa cache.ObjectName, killed ...*cluster.Pod) {
	if l := r.session.Load(); l != nil {
		l.refresh(vpa, killed...)
	}
}
