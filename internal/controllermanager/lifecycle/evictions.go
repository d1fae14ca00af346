package lifecycle

import (
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/controllermanager/overlay"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

// evictions suspends the eviction of pods from unreachable nodes.
//
// An outage that spreads slowly gets some nodes marked NotReady before the verdict. Upstream
// would go on to mark the rest, see that all are down, and then evict nothing. The
// hold hides that from it, and so must protect those pods itself.
type evictions struct {
	nodes     corelisters.NodeLister
	overlay   *overlay.Overlay[*corev1.Node]
	suspended atomic.Bool
}

func newEvictions(nodes corelisters.NodeLister) *evictions {
	e := &evictions{nodes: nodes}
	e.overlay = overlay.New(e.show)
	return e
}

// follow suspends them while evicted pods would have nowhere to start.
func (e *evictions) follow(plan hold.Plan, _ nodehold.Role) {
	e.suspend(plan.Held() && (plan.Phase == hold.Total && plan.NowhereToRun || plan.Phase == hold.Recovering))
}

// suspend has the controller handle the unreachable nodes again. It cancels the
// evictions from a node that shows no taint, and starts their timers anew when
// the taint is back.
func (e *evictions) suspend(suspended bool) {
	if e.suspended.Swap(suspended) == suspended {
		return
	}
	nodes, _ := e.nodes.List(labels.Everything()) // a cache does not fail
	for _, node := range nodes {
		if slices.ContainsFunc(node.Spec.Taints, evictsUnreachable) {
			e.overlay.Resend(node)
		}
	}
}

func evictsUnreachable(t corev1.Taint) bool {
	return t.Key == corev1.TaintNodeUnreachable && t.Effect == corev1.TaintEffectNoExecute
}

// EvictionInformers returns the factory to build the taint eviction controller
// with. No other controller may have it: its nodes may lack a taint.
func (h *Hold) EvictionInformers() informers.SharedInformerFactory {
	if h.observeOnly {
		return h.factory
	}
	return h.evictions.overlay.Informers(h.factory)
}

func (e *evictions) show(cached *corev1.Node) *corev1.Node {
	if !e.suspended.Load() {
		return cached
	}
	shown := *cached
	shown.Spec.Taints = slices.DeleteFunc(slices.Clone(cached.Spec.Taints), evictsUnreachable)
	return &shown
}
