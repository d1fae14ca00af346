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

// Without an election there are no renewals for the annotation to travel with. It
// is written when it has changed, and often enough to show that it is current.
const (
	writeInterval   = time.Second
	refreshInterval = 10 * time.Second
	unopposedLife   = refreshInterval * 3 / 2
)

func (e *Elector) runUnopposed(ctx context.Context, work func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	if e.leases != nil {
		wg.Go(func() { e.leases.keepWriting(ctx) })
	}
	work(ctx)
	cancel()
	wg.Wait()
}

// keepWriting removes the annotation when ctx ends.
func (c *leaseClient) keepWriting(ctx context.Context) {
	var written *string
	var triedAt time.Time
	var failing bool
	for ticks := time.Tick(writeInterval); ctx.Err() == nil; {
		annotation, seen := c.annotation.Load(), c.seen.Load()
		changed := annotation != written || seen != nil && c.replacement.Load().due(*seen)
		if annotation != nil && (changed && !failing || time.Since(triedAt) >= refreshInterval) {
			err := c.writeUnopposed(ctx, annotation)
			if err != nil && !failing && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot write to the Lease, so the operator's commands will not hear from this process", "lease", c.cfg.Lease)
			}
			written, triedAt, failing = annotation, time.Now(), err != nil
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	if written != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_ = c.writeUnopposed(last, nil) // it expires anyway
	}
}

// writeUnopposed leaves the Lease without a holder, so that it delays no election.
// A nil annotation removes the last one.
func (c *leaseClient) writeUnopposed(ctx context.Context, annotation *string) error {
	leases := c.client.Leases(c.cfg.Lease.Namespace)
	lease, err := c.note(leases.Get(ctx, c.cfg.Lease.Name, metav1.GetOptions{}))
	absent := apierrors.IsNotFound(err)
	switch {
	case absent && annotation != nil:
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: c.cfg.Lease.Name}}
	case err != nil:
		return err
	case ReadAnnotation(lease, time.Now()).Holder != "":
		return errors.New("another process holds it")
	}

	lease.Spec.HolderIdentity, lease.Spec.RenewTime = nil, new(metav1.NowMicro())
	if RemoveAnnotation(lease); annotation != nil {
		annotate(lease, *annotation, unopposedLife)
	}
	c.replacement.Load().apply(lease)
	if !absent {
		_, err = c.note(leases.Update(ctx, lease, metav1.UpdateOptions{}))
		return err
	}
	_, err = c.note(leases.Create(ctx, lease, metav1.CreateOptions{}))
	if apierrors.IsNotFound(err) && c.cfg.Lease.Namespace != metav1.NamespaceDefault {
		// Without an election nobody has had to choose a namespace, or to make it.
		c.cfg.Lease.Namespace = metav1.NamespaceDefault
		return c.writeUnopposed(ctx, annotation)
	}
	return err
}
