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

	"github.com/holdfast-k8s/holdfast/internal/throttle"
)

// board is a client of Leases that adds the notice to the elector's own writes.
// Writing it separately would make renewals conflict.
type board struct {
	client coordinationv1client.LeasesGetter
	cfg    Config
	notice atomic.Pointer[string]
	// bareUntil is when the notice is next tried, after a write with it has
	// failed. Only one goroutine at a time writes the Lease.
	bareUntil time.Time
}

func newBoard(cluster *rest.Config, cfg Config) (*board, error) {
	// A renewal neither queues behind other requests, nor hangs for so long that
	// there is no time for a second try.
	cluster = throttle.Exempt(cluster)
	cluster.Timeout = max(cfg.RenewDeadline/2, time.Second)
	client, err := coordinationv1client.NewForConfig(cluster)
	return &board{client: client, cfg: cfg}, err
}

// Leases implements [coordinationv1client.LeasesGetter].
func (b *board) Leases(namespace string) coordinationv1client.LeaseInterface {
	return boardLeases{b.client.Leases(namespace), b}
}

type boardLeases struct {
	coordinationv1client.LeaseInterface
	board *board
}

// Update puts the Lease before the notice. Whether a policy refuses that or a
// bad link cannot carry it, the elector's next attempt goes without.
func (l boardLeases) Update(ctx context.Context, lease *coordinationv1.Lease, options metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	b := l.board
	lease = lease.DeepCopy()
	Erase(lease)
	notice := b.notice.Load()
	if notice == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" || time.Now().Before(b.bareUntil) {
		return l.LeaseInterface.Update(ctx, lease, options)
	}

	// A leader that cannot renew stops acting by then.
	pin(lease, *notice, min(b.cfg.RenewDeadline+b.cfg.RetryPeriod, b.cfg.LeaseDuration))
	written, err := l.LeaseInterface.Update(ctx, lease, options)
	if err != nil && !apierrors.IsConflict(err) && !utilnet.IsConnectionRefused(err) { // those are no fault of the notice
		b.bareUntil = time.Now().Add(b.cfg.RenewDeadline)
		if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot renew the Lease with its notice; trying without")
		}
	}
	return written, err
}
