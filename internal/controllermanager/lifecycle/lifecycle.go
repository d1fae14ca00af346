// Package lifecycle keeps Kubernetes' node lifecycle controller from marking
// nodes NotReady that are only cut off, without changing that controller.
//
// The controller learns of renewals only from the lease lister that it is given,
// and restarts a node's grace whenever the lease's renewTime has grown. It reads
// the lease just before it decides to mark the node. A [Hold] gives it a lister
// that reaches a verdict within that very read, and shows a renewal if the node
// is held. So there is no race to lose.
package lifecycle

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/overlay"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

// Hold stands between the node leases and the node lifecycle controller. It reads
// only from informers which the controller manager has anyway.
type Hold struct {
	*nodehold.Hold

	observeOnly bool
	factory     informers.SharedInformerFactory
	synced      []cache.InformerSynced
	evictions   *evictions
}

// New returns a Hold. factory must be started afterwards.
func New(ctx context.Context, cfg nodehold.Config, factory informers.SharedInformerFactory, clients nodehold.Clients, metrics *nodehold.Metrics) *Hold {
	leases, nodes, pods := factory.Coordination().V1().Leases(), factory.Core().V1().Nodes(), factory.Core().V1().Pods().Informer()
	caches := nodehold.Caches{Leases: leases.Lister(), Nodes: nodes.Lister(), Pods: pods.GetIndexer()}
	if cfg.Witness { // Until these are synced, it goes by the kubelets.
		caches.Slices = factory.Discovery().V1().EndpointSlices().Lister()
	}
	evictions := newEvictions(nodes.Lister())
	var hooks nodehold.Hooks
	if !cfg.ObserveOnly {
		hooks.Polled = evictions.follow
	}
	return &Hold{
		Hold:        nodehold.New(klog.FromContext(ctx), cfg, caches, clients, hooks, metrics),
		observeOnly: cfg.ObserveOnly,
		factory:     factory,
		synced:      []cache.InformerSynced{leases.Informer().HasSynced, nodes.Informer().HasSynced, pods.HasSynced},
		evictions:   evictions,
	}
}

// LifecycleInformers returns the factory to build the node lifecycle controller with. No
// other controller may have it: the times in its node leases are not real.
func (h *Hold) LifecycleInformers() informers.SharedInformerFactory {
	if h.observeOnly {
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
	shown := *cached
	shown.Spec.RenewTime = &metav1.MicroTime{Time: time.UnixMicro(h.Renewals(cached))}
	return &shown
}

// Name makes a Hold one of the controller manager's controllers.
func (h *Hold) Name() string { return "hold" }

// Run returns when ctx ends.
func (h *Hold) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), h.synced...) {
		h.Hold.Run(ctx)
	}
}
