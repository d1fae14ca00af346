// Package rollouts keeps Kubernetes' controllers from deleting pods that cannot be
// replaced during a hold, without changing those controllers.
//
// Each begins a sync by reading the workload from the lister that it is given. Within
// that read, a workload that must wait is shown with the setting by which its owner
// would stop it: paused, OnDelete, or scale-down disabled. Scaling goes on as it does
// under that setting. The shown spec is never stored: the controllers write it only to
// the status subresource, which drops it, and a ControllerRevision has only the template.
package rollouts

import (
	"context"
	"time"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const (
	// minReviewPeriod bounds the work while nodes change their verdict one by one.
	minReviewPeriod = time.Second
	// maxReviewPeriod is for waits that begin or end by a change of a workload or a pod.
	maxReviewPeriod = 3 * time.Second
)

// Hold is the verdict on the nodes. Its methods must be cheap, and safe for concurrent use.
// Just after a start, a node that has not yet been seen to renew counts as held.
type Hold interface {
	// AnyHeld reports whether any node is held.
	AnyHeld() bool
	// Held reports whether this one is.
	Held(node string) bool
	// NowhereToRun reports whether nodes are held, and no connected node can take a pod.
	NowhereToRun() bool
	// Changed returns a channel that is closed after the next change of any of these.
	Changed() <-chan struct{}
}

// Rollouts stands between the workloads and their controllers. It reads only from
// informers which those controllers need anyway.
//
// Each of its Informers methods returns the factory to build one controller with. No other
// controller may have it. They must be called at most once, before the factory is started.
type Rollouts struct {
	hold    Hold
	grace   time.Duration
	factory informers.SharedInformerFactory
	events  record.EventRecorder
	metrics *Metrics

	synced []cache.InformerSynced
	gates  []reviewer
}

// reviewer is a [gate] of any kind.
type reviewer interface {
	review(announce bool) (anyWaits bool)
}

// New returns a Rollouts. grace is the node lifecycle controller's.
func New(hold Hold, grace time.Duration, factory informers.SharedInformerFactory, events record.EventRecorder, metrics *Metrics) *Rollouts {
	return &Rollouts{hold: hold, grace: grace, factory: factory, events: events, metrics: metrics}
}

// Name makes a Rollouts one of the controller manager's controllers.
func (r *Rollouts) Name() string { return "hold-rollouts" }

// Run reports what waits, and has the controllers go on with what no longer does, until
// ctx ends. Workloads wait whether or not it keeps up.
func (r *Rollouts) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), r.synced...) {
		return
	}
	// Until then a wait may only mean that the nodes have not yet been seen to renew.
	announceFrom := time.Now().Add(r.grace)
	for {
		changed := r.hold.Changed()
		active := r.hold.AnyHeld()
		for _, gate := range r.gates {
			active = gate.review(time.Now().After(announceFrom)) || active
		}
		var due <-chan time.Time
		if active {
			due = time.After(maxReviewPeriod)
		}
		if worker.Sleep(ctx, minReviewPeriod) != nil {
			return
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
			return
		}
	}
}

// watch has Run wait for an informer's cache.
func (r *Rollouts) watch(informer cache.SharedIndexInformer) cache.Indexer {
	r.synced = append(r.synced, informer.HasSynced)
	return informer.GetIndexer()
}
