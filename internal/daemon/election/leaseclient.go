package election

import (
	"context"
	"maps"
	"net"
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
	// seen has the annotations of the Lease as it was last read or written.
	seen        atomic.Pointer[map[string]string]
	replacement atomic.Pointer[replacement]
	// withoutUntil is when the annotation is next tried, after a write with it has
	// failed. Only one goroutine at a time writes the Lease.
	withoutUntil time.Time
}

func newLeaseClient(cluster *rest.Config, cfg Config) (*leaseClient, error) {
	// A renewal neither queues behind other requests, nor hangs for so long that
	// there is no time for a second try.
	cluster = throttle.Exempt(cluster)
	cluster.Timeout = max(cfg.RenewDeadline/2, time.Second)
	// client-go shares a connection among clients with equal settings, and a dialer is equal to none.
	if cluster.Dial == nil {
		cluster.Dial = (&net.Dialer{Timeout: cluster.Timeout}).DialContext
	}
	client, err := coordinationv1client.NewForConfig(cluster)
	return &leaseClient{client: client, cfg: cfg}, err
}

// Leases implements [coordinationv1client.LeasesGetter].
func (c *leaseClient) Leases(namespace string) coordinationv1client.LeaseInterface {
	return annotatingLeases{c.client.Leases(namespace), c}
}

type annotatingLeases struct {
	coordinationv1client.LeaseInterface
	leases *leaseClient
}

// note takes in the answer to a request.
func (c *leaseClient) note(lease *coordinationv1.Lease, err error) (*coordinationv1.Lease, error) {
	if err == nil {
		c.seen.Store(new(maps.Clone(lease.Annotations)))
	}
	return lease, err
}

func (l annotatingLeases) Get(ctx context.Context, name string, options metav1.GetOptions) (*coordinationv1.Lease, error) {
	return l.leases.note(l.LeaseInterface.Get(ctx, name, options))
}

// Update never lets the annotation cost the Lease. If a write with it fails, because a policy
// refuses it or the link is bad, the elector's next attempts go without it.
func (l annotatingLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	c := l.leases
	lease = lease.DeepCopy()
	RemoveAnnotation(lease)
	annotation := c.annotation.Load()
	if annotation == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" || time.Now().Before(c.withoutUntil) {
		return c.note(l.LeaseInterface.Update(ctx, lease, options))
	}

	// A leader that cannot renew has stopped acting when this has passed.
	annotate(lease, *annotation, min(c.cfg.RenewDeadline+c.cfg.RetryPeriod, c.cfg.LeaseDuration))
	c.replacement.Load().apply(lease)
	written, err := c.note(l.LeaseInterface.Update(ctx, lease, options))
	if err != nil && !apierrors.IsConflict(err) && !utilnet.IsConnectionRefused(err) { // those are no fault of the annotation
		c.withoutUntil = time.Now().Add(c.cfg.RenewDeadline)
		if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot renew the Lease with its annotation; trying without")
		}
	}
	return written, err
}
