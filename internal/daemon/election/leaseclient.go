package election

import (
	"context"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

// leaseClient is a client of Leases that adds the annotation to the elector's own writes.
// Writing it separately would make renewals conflict.
type leaseClient struct {
	client     coordinationv1client.LeasesGetter
	cfg        Config
	annotation atomic.Pointer[string]
	// withoutUntil is when the annotation is next tried, after a write with it has
	// failed. Only one goroutine at a time writes the Lease.
	withoutUntil time.Time
}

func newLeaseClient(cluster *rest.Config, cfg Config) (*leaseClient, error) {
	// A renewal neither queues behind other requests, nor hangs for so long that
	// there is no time for a second try.
	cluster = throttle.Exempt(cluster)
	cluster.Timeout = max(cfg.RenewDeadline/2, time.Second)
	client, err := coordinationv1client.NewForConfig(cluster)
	return &leaseClient{client: client, cfg: cfg}, err
}

// Leases implements [coordinationv1client.LeasesGetter].
func (b *leaseClient) Leases(namespace string) coordinationv1client.LeaseInterface {
	return annotatingLeases{b.client.Leases(namespace), b}
}

type annotatingLeases struct {
	coordinationv1client.LeaseInterface
	leases *leaseClient
}

// Update puts the Lease before the annotation. Whether a policy refuses that or a
// bad link cannot carry it, the elector's next attempt goes without.
func (l annotatingLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	b := l.leases
	lease = lease.DeepCopy()
	RemoveAnnotation(lease)
	annotation := b.annotation.Load()
	if annotation == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" || time.Now().Before(b.withoutUntil) {
		return l.LeaseInterface.Update(ctx, lease, options)
	}

	// A leader that cannot renew stops acting by then.
	annotate(lease, *annotation, min(b.cfg.RenewDeadline+b.cfg.RetryPeriod, b.cfg.LeaseDuration))
	written, err := l.LeaseInterface.Update(ctx, lease, options)
	if err != nil && !apierrors.IsConflict(err) && !utilnet.IsConnectionRefused(err) { // those are no fault of the annotation
		b.withoutUntil = time.Now().Add(b.cfg.RenewDeadline)
		if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot renew the Lease with its annotation; trying without")
		}
	}
	return written, err
}
