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
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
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

// maxHistoryBytes is small, since every controller manager and sentinel writer watches the Lease.
const maxHistoryBytes = 4 << 10

// Record is what the election Lease says.
type Record struct {
	// State is empty, and Since zero, without a hold.
	State hold.State
	Since time.Time
	// HoldUntil is the end of a planned hold, or zero.
	HoldUntil time.Time

	uid          types.UID
	partialSince time.Time // zero unless it is partial
	released     bool
	history      string
}

func readRecord(leases coordinationlisters.LeaseLister, cfg Config) Record {
	lease, err := leases.Leases(cfg.Lease.Namespace).Get(cfg.Lease.Name)
	switch {
	case err != nil:
		return Record{}
	case cfg.ObserveOnly:
		return Record{uid: lease.UID}
	default:
		return ParseRecord(lease)
	}
}

func transitions(lease *coordinationv1.Lease) int {
	return int(ptr.Deref(lease.Spec.LeaseTransitions, 0))
}

// ParseRecord leaves out what does not parse, and a hold that is out of date.
func ParseRecord(lease *coordinationv1.Lease) Record {
	r := Record{uid: lease.UID, history: lease.Annotations[incident.Annotation]}
	r.HoldUntil, _ = time.Parse(time.RFC3339, lease.Annotations[hold.UntilAnnotation])
	if written, err := strconv.Atoi(lease.Annotations[TermAnnotation]); err != nil || transitions(lease) > written+1 {
		return r
	}
	r.State = hold.State(lease.Annotations[StateAnnotation])
	r.Since, _ = time.Parse(time.RFC3339, lease.Annotations[hold.SinceAnnotation])
	r.partialSince, _ = time.Parse(time.RFC3339, lease.Annotations[PartialSinceAnnotation])
	value, given := lease.Annotations[ReleaseAnnotation]
	// Whoever sets it in an emergency means it, unless they say the opposite.
	release, err := strconv.ParseBool(value)
	r.released = given && (release || err != nil)
	return r
}

// annotate makes lease show s and the history, and reports whether that changed it.
func (h *Hold) annotate(lease *coordinationv1.Lease, s *status) bool {
	before := lease.Annotations
	lease.Annotations = maps.Clone(before)
	if !s.Phase.Held() || ParseRecord(lease).Since.Unix() != s.Since.Unix() {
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
	if until := ParseRecord(lease).HoldUntil; !s.Phase.Held() && !until.IsZero() && until.Before(s.at) {
		delete(lease.Annotations, hold.UntilAnnotation)
	}
	// A history that the cache has yet to show may be the last leader's, and is adopted first.
	if lease.Annotations[incident.Annotation] == s.history {
		delete(lease.Annotations, incident.Annotation)
		// Without an election, nothing else on the Lease tells the commands whose it is.
		if text := h.history.Text(s.at); text != "" || lease.Spec.RenewTime == nil {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, incident.Annotation, text)
		}
	}
	return !maps.Equal(before, lease.Annotations)
}

// recordIncident adds s to the history.
func (h *Hold) recordIncident(s *status) {
	if s.role == Leader && !h.cfg.ObserveOnly {
		h.history.Adopt(func() string { return s.history })
		h.history.Observe("", incident.Observation{State: s.State(), Since: s.Since, GivesWayAt: s.GivesWayAt, Grace: s.grace, Nodes: s.late}, s.at)
	}
}

// publish makes no request while the cached Lease is right. It uses get and
// update because the stock role allows no patch. Without leader election, it
// creates the Lease: once at the start, and whenever a hold finds none.
func (h *Hold) publish(ctx context.Context, s *status) error {
	name := h.cfg.Lease.Name
	cached, err := h.caches.Leases.Leases(h.cfg.Lease.Namespace).Get(name)
	if err != nil {
		if h.triedToCreate && !s.Phase.Held() { // It may not be allowed to.
			return nil
		}
		cached, h.triedToCreate = &coordinationv1.Lease{}, true
	}
	if !h.annotate(cached.DeepCopy(), s) {
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, s.Renewal/2)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := h.leases.Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name}}
			h.annotate(lease, s)
			_, err = h.leases.Create(ctx, lease, metav1.CreateOptions{})
		case err == nil && h.annotate(lease, s):
			_, err = h.leases.Update(ctx, lease, metav1.UpdateOptions{})
		}
		return err
	})
}
