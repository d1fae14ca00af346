package nodehold

import (
	"context"
	"maps"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// The annotations on the election Lease. All go when the hold ends.
const (
	// StateAnnotation is the state of the hold, for people to read.
	StateAnnotation = "holdfast.dev/hold"
	// PartialSinceAnnotation is when the hold became partial, in RFC 3339.
	PartialSinceAnnotation = "holdfast.dev/partial-since"
	// TermAnnotation is the Lease's leaseTransitions when the others were written.
	// A record that another kind of leader has left untouched is out of date.
	TermAnnotation = "holdfast.dev/term"
	// ReleaseAnnotation is set to "true" by an operator, to release this hold.
	ReleaseAnnotation = "holdfast.dev/release"
)

// leaseRecord is what the election Lease says.
type leaseRecord struct {
	uid          types.UID
	since        time.Time // zero without a hold
	partialSince time.Time // zero unless it is partial
	released     bool
}

func readRecord(leases coordinationlisters.LeaseLister, cfg Config) leaseRecord {
	lease, err := leases.Leases(cfg.Lease.Namespace).Get(cfg.Lease.Name)
	switch {
	case err != nil:
		return leaseRecord{}
	case cfg.ObserveOnly:
		return leaseRecord{uid: lease.UID}
	default:
		return parseRecord(lease)
	}
}

func transitions(lease *coordinationv1.Lease) int {
	return int(ptr.Deref(lease.Spec.LeaseTransitions, 0))
}

func parseRecord(lease *coordinationv1.Lease) leaseRecord {
	if written, err := strconv.Atoi(lease.Annotations[TermAnnotation]); err != nil || transitions(lease) > written+1 {
		return leaseRecord{uid: lease.UID}
	}
	r := leaseRecord{uid: lease.UID}
	r.since, _ = time.Parse(time.RFC3339, lease.Annotations[hold.SinceAnnotation])
	r.partialSince, _ = time.Parse(time.RFC3339, lease.Annotations[PartialSinceAnnotation])
	value, given := lease.Annotations[ReleaseAnnotation]
	// Whoever sets it in an emergency means it, unless they say the opposite.
	release, err := strconv.ParseBool(value)
	r.released = given && (release || err != nil)
	return r
}

// annotate makes lease show s, and reports whether that changed it.
func annotate(lease *coordinationv1.Lease, s *status) bool {
	before := lease.Annotations
	lease.Annotations = maps.Clone(before)
	if !s.Phase.Held() || parseRecord(lease).since.Unix() != s.Since.Unix() {
		for _, key := range []string{StateAnnotation, hold.SinceAnnotation, TermAnnotation, ReleaseAnnotation} {
			delete(lease.Annotations, key)
		}
	}
	if s.Phase.Held() {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, StateAnnotation, string(s.State()))
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, hold.SinceAnnotation, s.Since.UTC().Format(time.RFC3339))
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, TermAnnotation, strconv.Itoa(transitions(lease)))
	}
	delete(lease.Annotations, PartialSinceAnnotation)
	if !s.PartialSince.IsZero() {
		lease.Annotations[PartialSinceAnnotation] = s.PartialSince.UTC().Format(time.RFC3339)
	}
	return !maps.Equal(before, lease.Annotations)
}

// publish makes no request while the cached Lease is right. It uses get and
// update because the stock role allows no patch. Without leader election, the
// first hold creates the Lease.
func (h *Hold) publish(ctx context.Context, s *status) error {
	name := h.cfg.Lease.Name
	cached, err := h.caches.Leases.Leases(h.cfg.Lease.Namespace).Get(name)
	if err != nil {
		cached = &coordinationv1.Lease{}
	}
	if !annotate(cached.DeepCopy(), s) {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, s.Renewal/2)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := h.leases.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
			annotate(lease, s)
			_, err = h.leases.Create(ctx, lease, metav1.CreateOptions{})
		case err == nil && annotate(lease, s):
			_, err = h.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}
