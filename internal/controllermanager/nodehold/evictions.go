package nodehold

import (
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/core"
	coreinformers "k8s.io/client-go/informers/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
)

// evictions suspends the eviction of pods from unreachable nodes.
//
// An outage that spreads slowly gets some nodes marked NotReady before the verdict. Upstream
// would go on to mark the rest, see that all are down, and then evict nothing. The
// hold hides that from it, and so must spare those pods itself.
type evictions struct {
	nodes     corelisters.NodeLister
	suspended atomic.Bool

	mu       sync.Mutex
	handlers []cache.ResourceEventHandler
}

// suspend has the controller handle the unreachable nodes again. It cancels the
// evictions from a node that shows no taint, and starts their timers anew when
// the taint is back.
func (e *evictions) suspend(suspended bool) {
	if e.suspended.Swap(suspended) == suspended {
		return
	}
	nodes, _ := e.nodes.List(labels.Everything()) // a cache does not fail
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, node := range nodes {
		if slices.ContainsFunc(node.Spec.Taints, evictsUnreachable) {
			for _, handler := range e.handlers {
				handler.OnAdd(node, false)
			}
		}
	}
}

func evictsUnreachable(t corev1.Taint) bool {
	return t.Key == corev1.TaintNodeUnreachable && t.Effect == corev1.TaintEffectNoExecute
}

// EvictionInformers returns the factory to build the taint eviction controller
// with. No other controller may have it: its nodes may lack a taint.
func (h *Hold) EvictionInformers() informers.SharedInformerFactory {
	if h.cfg.ObserveOnly {
		return h.factory
	}
	return evictionFactory{h.factory, &h.evictions}
}

// These types lead from a factory to AddEventHandler and Get, and change nothing else.
type (
	evictionFactory struct {
		informers.SharedInformerFactory
		evictions *evictions
	}
	coreGroup struct {
		core.Interface
		evictions *evictions
	}
	coreVersion struct {
		coreinformers.Interface
		evictions *evictions
	}
	nodeInformer struct {
		coreinformers.TypedNodeInformer
		evictions *evictions
	}
	nodeEvents struct {
		cache.SharedIndexInformer
		evictions *evictions
	}
	nodeLister struct {
		corelisters.NodeLister
		evictions *evictions
	}
)

func (f evictionFactory) Core() core.Interface {
	return coreGroup{f.SharedInformerFactory.Core(), f.evictions}
}

func (g coreGroup) V1() coreinformers.Interface { return coreVersion{g.Interface.V1(), g.evictions} }

func (v coreVersion) Nodes() coreinformers.TypedNodeInformer {
	return nodeInformer{v.Interface.Nodes(), v.evictions}
}

func (i nodeInformer) Informer() cache.SharedIndexInformer {
	return nodeEvents{i.TypedNodeInformer.Informer(), i.evictions}
}

func (i nodeInformer) Lister() corelisters.NodeLister {
	return nodeLister{i.TypedNodeInformer.Lister(), i.evictions}
}

func (n nodeEvents) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	n.evictions.mu.Lock()
	defer n.evictions.mu.Unlock()
	n.evictions.handlers = append(n.evictions.handlers, handler)
	return n.SharedIndexInformer.AddEventHandler(handler)
}

func (l nodeLister) Get(name string) (*corev1.Node, error) {
	cached, err := l.NodeLister.Get(name)
	if err != nil || !l.evictions.suspended.Load() {
		return cached, err
	}
	shown := *cached
	shown.Spec.Taints = slices.DeleteFunc(slices.Clone(cached.Spec.Taints), evictsUnreachable)
	return &shown, nil
}
