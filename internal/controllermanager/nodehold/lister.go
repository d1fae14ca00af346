package nodehold

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/informers/coordination"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
)

// LifecycleInformers returns the factory to build the node lifecycle controller with. No
// other controller may have it: the times in its node leases are not real.
func (h *Hold) LifecycleInformers() informers.SharedInformerFactory {
	if h.cfg.ObserveOnly {
		return h.factory
	}
	return factory{h.factory, h}
}

// These types lead from a factory to Get, and change nothing else.
type (
	factory struct {
		informers.SharedInformerFactory
		hold *Hold
	}
	group struct {
		coordination.Interface
		hold *Hold
	}
	version struct {
		coordinationinformers.Interface
		hold *Hold
	}
	informer struct {
		coordinationinformers.TypedLeaseInformer
		hold *Hold
	}
	lister struct {
		coordinationlisters.LeaseLister
		hold *Hold
	}
	nodeLeases struct {
		coordinationlisters.LeaseNamespaceLister
		hold *Hold
	}
)

func (f factory) Coordination() coordination.Interface {
	return group{f.SharedInformerFactory.Coordination(), f.hold}
}

func (g group) V1() coordinationinformers.Interface { return version{g.Interface.V1(), g.hold} }

func (v version) Leases() coordinationinformers.TypedLeaseInformer {
	return informer{v.Interface.Leases(), v.hold}
}

func (i informer) Lister() coordinationlisters.LeaseLister {
	return lister{i.TypedLeaseInformer.Lister(), i.hold}
}

func (l lister) Leases(namespace string) coordinationlisters.LeaseNamespaceLister {
	if namespace != corev1.NamespaceNodeLease {
		return l.LeaseLister.Leases(namespace)
	}
	return nodeLeases{l.LeaseLister.Leases(namespace), l.hold}
}

// Get keeps the resourceVersion: before marking a node, the controller checks
// that it is still the live lease's.
func (l nodeLeases) Get(name string) (*coordinationv1.Lease, error) {
	cached, err := l.LeaseNamespaceLister.Get(name)
	if err != nil {
		return nil, err
	}
	l.hold.mu.Lock()
	serial := l.hold.evaluator.show(cached, time.Now())
	l.hold.mu.Unlock()

	shown := *cached
	shown.Spec.RenewTime = &metav1.MicroTime{Time: time.UnixMicro(serial)}
	return &shown, nil
}
