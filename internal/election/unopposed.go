package election

import (
	"context"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
)

// Without an election there are no renewals for the notice to travel with. It
// is written when it has changed, and often enough to show that it is current.
const (
	postInterval    = time.Second
	refreshInterval = 10 * time.Second
	unopposedLife   = refreshInterval * 3 / 2
)

func (s *Seat) runUnopposed(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	if s.board != nil {
		wg.Go(func() { s.board.keepPosted(ctx) })
	}
	work(ctx)
	cancel()
	wg.Wait()
}

// keepPosted takes the notice down when ctx ends.
func (b *board) keepPosted(ctx context.Context) {
	var posted *string
	var triedAt time.Time
	var failing bool
	for ticks := time.Tick(postInterval); ctx.Err() == nil; {
		if notice := b.notice.Load(); notice != nil && (notice != posted && !failing || time.Since(triedAt) >= refreshInterval) {
			err := b.postUnopposed(ctx, notice)
			if err != nil && !failing && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot write to the Lease, so the operator's commands will not hear from this process", "lease", b.cfg.Lease)
			}
			posted, triedAt, failing = notice, time.Now(), err != nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	if posted != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
		defer cancel()
		_ = b.postUnopposed(last, nil) // it expires anyway
	}
}

// postUnopposed leaves the Lease without a holder, so that it delays no election.
// A nil notice takes the last one down.
func (b *board) postUnopposed(ctx context.Context, notice *string) error {
	leases := b.client.Leases(b.cfg.Lease.Namespace)
	lease, err := leases.Get(ctx, b.cfg.Lease.Name, metav1.GetOptions{})
	absent := apierrors.IsNotFound(err)
	switch {
	case absent && notice != nil:
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: b.cfg.Lease.Name}}
	case err != nil:
		return err
	case Read(lease, time.Now()).Holder != "":
		return errors.New("another process holds it")
	}

	lease.Spec.HolderIdentity, lease.Spec.RenewTime = nil, new(metav1.NowMicro())
	if Erase(lease); notice != nil {
		pin(lease, *notice, unopposedLife)
	}
	if !absent {
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	}
	_, err = leases.Create(ctx, lease, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) && b.cfg.Lease.Namespace != metav1.NamespaceDefault {
		// Without an election nobody has had to choose a namespace, or to make it.
		b.cfg.Lease.Namespace = metav1.NamespaceDefault
		return b.postUnopposed(ctx, notice)
	}
	return err
}
