// Package nodehold keeps Kubernetes' node lifecycle controller from marking
// nodes NotReady during a meltdown, without changing that controller.
//
// The controller learns of renewals only from the lease lister that it is given,
// and restarts a node's grace whenever the lease's renewTime has grown. It reads
// the lease just before it decides to mark the node. A [Hold] gives it a lister
// that reaches a verdict within that very read, and shows a renewal if the node
// is held. So there is no race to lose.
package nodehold

import (
	"context"
	"net"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/overlay"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// Config holds the rules.
type Config struct {
	// Grace and StartupGrace are the node lifecycle controller's.
	Grace, StartupGrace time.Duration
	// FailureFraction is the share of counted nodes, in (0, 1], that must be
	// late for a meltdown.
	FailureFraction float64
	// PartialTimeout is how long a partial hold stands. Zero means for ever.
	PartialTimeout time.Duration
	// Witness connects to kubelets during a hold, to tell dead nodes from
	// those that are cut off.
	Witness bool
	// ObserveOnly reports holds, but holds no node and writes to no Lease.
	ObserveOnly bool
	// Lease is the election Lease, which shows the hold and takes its Events.
	Lease types.NamespacedName
}

// Hold stands between the node leases and the node lifecycle controller. It reads
// only from informers which that controller needs anyway.
type Hold struct {
	cfg     Config
	factory informers.SharedInformerFactory
	leases  coordinationv1client.LeaseInterface
	synced  []cache.InformerSynced
	metrics *Metrics
	dial    func(ctx context.Context, network, address string) (net.Conn, error)

	evictions *evictions

	mu        sync.Mutex
	evaluator *evaluator
}

// New returns a Hold. factory must be started afterwards.
func New(ctx context.Context, cfg Config, factory informers.SharedInformerFactory, client coordinationv1client.LeasesGetter, events record.EventRecorder, metrics *Metrics) *Hold {
	leases, nodes := factory.Coordination().V1().Leases(), factory.Core().V1().Nodes()
	report := &reporter{log: klog.FromContext(ctx).WithName("hold"), events: events, metrics: metrics, cfg: cfg}
	return &Hold{
		cfg:       cfg,
		factory:   factory,
		leases:    client.Leases(cfg.Lease.Namespace),
		synced:    []cache.InformerSynced{leases.Informer().HasSynced, nodes.Informer().HasSynced},
		metrics:   metrics,
		dial:      (&net.Dialer{Timeout: witnessTimeout}).DialContext,
		evictions: newEvictions(nodes.Lister()),
		evaluator: newEvaluator(cfg, leases.Lister(), nodes.Lister(), report.report),
	}
}

// LifecycleInformers returns the factory to build the node lifecycle controller with. No
// other controller may have it: the times in its node leases are not real.
func (h *Hold) LifecycleInformers() informers.SharedInformerFactory {
	if h.cfg.ObserveOnly {
		return h.factory
	}
	return overlay.New(h.showLease).Informers(h.factory)
}

// showLease keeps the resourceVersion: before marking a node NotReady, the
// controller checks that it is still the live lease's.
func (h *Hold) showLease(cached *coordinationv1.Lease) *coordinationv1.Lease {
	if cached.Namespace != corev1.NamespaceNodeLease {
		return cached
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	shown := *cached
	shown.Spec.RenewTime = &metav1.MicroTime{Time: time.UnixMicro(h.evaluator.show(cached, time.Now()))}
	return &shown
}

// Name makes a Hold one of the controller manager's controllers.
func (h *Hold) Name() string { return "hold" }

// Run reports on the hold, and runs the witness, until ctx ends. Nodes are
// held whether or not it keeps up.
func (h *Hold) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), h.synced...) {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	if h.cfg.Witness {
		wg.Go(func() { h.runWitness(ctx) })
	}

	for {
		h.mu.Lock()
		status := h.evaluator.poll(time.Now())
		h.mu.Unlock()

		if !h.cfg.ObserveOnly {
			// Evicted pods would have nowhere to start, or their nodes may be about to return.
			h.evictions.suspend(status.Held() && (status.Phase == hold.Total || status.Phase == hold.Recovering))
			if err := h.publish(ctx, status); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot show the hold on the election Lease", "lease", h.cfg.Lease)
			}
		}
		if worker.Sleep(ctx, status.Renewal/pollsPerRenewal) != nil {
			return
		}
	}
}
