package sentinel

import (
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// renewals has when Leases were seen to change. One watch brings those of all namespaces,
// the writers' own included, so it is never quiet for long while it works.
type renewals struct {
	period    time.Duration
	namespace string // the sentinel's

	mu sync.Mutex
	// Renewals have arrived without a pause from flowingSince until lastAt.
	flowingSince, lastAt time.Time
	managerAt            time.Time // of the last by a controller manager that holds nodes
	nodes                map[string]time.Time
}

func newRenewals(period time.Duration, namespace string) *renewals {
	return &renewals{period: period, namespace: namespace, nodes: map[string]time.Time{}}
}

func (r *renewals) observe(change informer.Change[*coordinationv1.Lease], now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch lease := change.New; {
	case lease == nil:
		if change.Old.Namespace == corev1.NamespaceNodeLease {
			delete(r.nodes, change.Old.Name)
		}
		return
	case change.Old == nil, change.Old.Spec.RenewTime.Equal(lease.Spec.RenewTime):
		return
	case lease.Namespace == corev1.NamespaceNodeLease:
		r.nodes[lease.Name] = now
	case lease.Namespace != metav1.NamespaceSystem && lease.Namespace != r.namespace: // Any tenant could write that.
	case strings.HasSuffix(ptr.Deref(lease.Spec.HolderIdentity, ""), hold.ControllerManagerSuffix):
		r.managerAt = now
	}
	if now.Sub(r.lastAt) > r.period {
		r.flowingSince = now
	}
	r.lastAt = now
}

// current reports whether the cache shows the nodes' leases as they are. After a pause, the
// watch needs a moment to deliver what it has missed.
func (r *renewals) current(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Sub(r.lastAt) <= r.period && now.Sub(r.flowingSince) >= r.period/10
}

// managerHolds reports whether holdfast's controller manager leads. That outlasts its elections.
func (r *renewals) managerHolds(now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return now.Sub(r.managerAt) < 3*r.period
}

func (r *renewals) of(nodes []string) map[string]time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	renewedAt := make(map[string]time.Time, len(nodes))
	for _, node := range nodes {
		renewedAt[node] = r.nodes[node]
	}
	return renewedAt
}
