// Package nodehold keeps Kubernetes' node lifecycle controller from marking
// nodes NotReady that are only cut off, without changing that controller.
//
// The controller learns of renewals only from the lease lister that it is given,
// and restarts a node's grace whenever the lease's renewTime has grown. It reads
// the lease just before it decides to mark the node. A [Hold] gives it a lister
// that reaches a verdict within that very read, and shows a renewal if the node
// is held. So there is no race to lose.
//
// Beside that, the witness gathers the evidence for the verdicts, and the actuator
// writes to nodes and pods what follows from them.
package nodehold

import (
	"context"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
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
	// Witness connects to the pods and kubelets of late nodes, to tell dead
	// nodes from those that are cut off.
	Witness bool
	// ObserveOnly reports holds, but holds no node and writes only Events.
	ObserveOnly bool
	// Lease is the election Lease, which shows the hold and takes its Events.
	Lease types.NamespacedName
}

// Clients are whom a Hold writes as.
type Clients struct {
	// Leases must be allowed to write the election Lease.
	Leases coordinationv1client.LeasesGetter
	// Core needs the node lifecycle controller's permissions, and a rate limit of its own.
	Core   corev1client.CoreV1Interface
	Events record.EventRecorder
}

// Hold stands between the node leases and the node lifecycle controller. It reads
// only from informers which the controller manager has anyway.
type Hold struct {
	*HeldNodes

	cfg     Config
	factory informers.SharedInformerFactory
	caches  caches
	synced  []cache.InformerSynced
	leases  coordinationv1client.LeaseInterface
	core    corev1client.CoreV1Interface
	dial    func(ctx context.Context, network, address string) (net.Conn, error)

	metrics   *Metrics
	failedAt  map[int]map[string]time.Time // the actuator's own, by step and node
	logErrors rate.Sometimes
	evictions *evictions
	// Each evaluation sends these.
	wakeWitness, wakeActuator worker.Signal

	mu        sync.Mutex
	evaluator *evaluator
}

// New returns a Hold. factory must be started afterwards.
func New(ctx context.Context, cfg Config, factory informers.SharedInformerFactory, clients Clients, metrics *Metrics) *Hold {
	leases, nodes, pods := factory.Coordination().V1().Leases(), factory.Core().V1().Nodes(), factory.Core().V1().Pods().Informer()
	h := &Hold{
		HeldNodes: newHeldNodes(),
		cfg:       cfg,
		factory:   factory,
		caches:    caches{leases: leases.Lister(), nodes: nodes.Lister(), pods: pods.GetIndexer(), local: localAddresses()},
		synced:    []cache.InformerSynced{leases.Informer().HasSynced, nodes.Informer().HasSynced, pods.HasSynced},
		leases:    clients.Leases.Leases(cfg.Lease.Namespace),
		core:      clients.Core,
		dial:      (&net.Dialer{KeepAlive: -1}).DialContext,
		metrics:   metrics,
		failedAt:  map[int]map[string]time.Time{},
		logErrors: rate.Sometimes{Interval: 10 * time.Second},
		evictions: newEvictions(nodes.Lister()),

		wakeWitness: worker.NewSignal(), wakeActuator: worker.NewSignal(),
	}
	if cfg.Witness { // Until these are synced, it goes by the kubelets.
		h.caches.slices = factory.Discovery().V1().EndpointSlices().Lister()
	}
	reporter := &reporter{
		cfg: cfg, log: klog.FromContext(ctx).WithName("hold"), events: clients.Events, metrics: metrics, caches: h.caches,
		last: &status{}, nodes: map[string]nodeReport{},
	}
	h.evaluator = newEvaluator(cfg, h.caches, func(s *status, now time.Time) {
		h.set(s.Plan)
		reporter.report(s, now)
		h.wakeWitness.Send()
		h.wakeActuator.Send()
	})
	return h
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

// Run runs the witness and the actuator, and reports on the hold, until ctx ends.
func (h *Hold) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), h.synced...) {
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	if h.cfg.Witness {
		wg.Go(func() { h.runWitness(ctx) })
	}
	if !h.cfg.ObserveOnly {
		wg.Go(func() { h.runActuator(ctx) })
	}

	for {
		h.mu.Lock()
		s := h.evaluator.poll(time.Now())
		h.mu.Unlock()

		if !h.cfg.ObserveOnly {
			// Evicted pods would have nowhere to start.
			h.evictions.suspend(s.Held() && (s.Phase == hold.Total && s.NowhereToRun || s.Phase == hold.Recovering))
			if err := h.publish(ctx, s); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot show the hold on the election Lease", "lease", h.cfg.Lease)
			}
		}
		if worker.Sleep(ctx, min(s.Renewal, hold.DefaultRenewal)/pollsPerRenewal) != nil {
			return
		}
	}
}
