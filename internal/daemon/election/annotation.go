package election

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

// An annotation is text that the leader keeps on its Lease, which may be the one
// object that it is allowed to write.
const (
	textAnnotation = "holdfast.dev/notice"
	// authorAnnotation is the holder that wrote it. Other programs take over a
	// Lease with its annotations.
	authorAnnotation = "holdfast.dev/notice-by"
	// lifeAnnotation is for how long after a renewal it can be believed.
	lifeAnnotation = "holdfast.dev/notice-for"
)

// SetAnnotation sets the annotation, of at most 128 KiB. It makes no request, and never
// blocks: the annotation travels with the renewals of the Lease.
func (e *Elector) SetAnnotation(annotation string) {
	if e.leases != nil {
		e.leases.annotation.Store(&annotation)
	}
}

// Annotation is what a Lease tells of its leader.
type Annotation struct {
	// Text is the last that was written, or empty.
	Text string
	// Current means that the author of Text leads, and is alive.
	Current bool
	// Holder is who holds the Lease. It is empty if that has expired.
	Holder string
	// Foreign means that Holder has written nothing, and may be another program.
	Foreign bool
	// RenewedAt is the last renewal by anyone.
	RenewedAt time.Time
}

// ReadAnnotation returns the annotation on a Lease. now is by the API server's clock.
func ReadAnnotation(lease *coordinationv1.Lease, now time.Time) Annotation {
	n := Annotation{Text: lease.Annotations[textAnnotation], RenewedAt: managedfields.WriteTime(lease.ManagedFields, "renewTime")}
	if n.RenewedAt.IsZero() && lease.Spec.RenewTime != nil {
		n.RenewedAt = lease.Spec.RenewTime.Time
	}
	age := now.Sub(n.RenewedAt) - time.Second // a stamp is cut to the second
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if age < time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		n.Holder = holder
	}
	own := lease.Annotations[authorAnnotation] == holder
	life, err := time.ParseDuration(lease.Annotations[lifeAnnotation])
	n.Current, n.Foreign = own && err == nil && age < life, !own && n.Holder != ""
	return n
}

// RemoveAnnotation removes the annotation from a Lease, and reports whether there was one.
func RemoveAnnotation(lease *coordinationv1.Lease) bool {
	before := len(lease.Annotations)
	for _, key := range []string{textAnnotation, authorAnnotation, lifeAnnotation} {
		delete(lease.Annotations, key)
	}
	return len(lease.Annotations) < before
}

func annotate(lease *coordinationv1.Lease, annotation string, life time.Duration) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, textAnnotation, annotation)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, authorAnnotation, ptr.Deref(lease.Spec.HolderIdentity, ""))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, lifeAnnotation, life.String())
}
