package election

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/stamp"
)

// A notice is text that the leader keeps on its Lease, which may be the one
// object that it has the right to write.
const (
	noticeAnnotation = "holdfast.dev/notice"
	// authorAnnotation is the holder that wrote it. Other programs take over a
	// Lease with its annotations.
	authorAnnotation = "holdfast.dev/notice-by"
	// lifeAnnotation is for how long after a renewal it can be believed.
	lifeAnnotation = "holdfast.dev/notice-for"
)

// Post sets the notice, of at most 128 KiB. It makes no request, and never
// blocks: the notice travels with the renewals of the Lease.
func (s *Seat) Post(notice string) {
	if s.board != nil {
		s.board.notice.Store(&notice)
	}
}

// Notice is what a Lease tells of its leader.
type Notice struct {
	// Text is the last that was posted, or empty.
	Text string
	// Current means that the author of Text leads, and is alive.
	Current bool
	// Holder is who holds the Lease. It is empty if that has expired.
	Holder string
	// Foreign means that Holder has posted nothing, and may be another program.
	Foreign bool
	// RenewedAt is the last renewal by anyone.
	RenewedAt time.Time
}

// Read returns the notice on a Lease. now is by the API server's clock.
func Read(lease *coordinationv1.Lease, now time.Time) Notice {
	n := Notice{Text: lease.Annotations[noticeAnnotation], RenewedAt: stamp.Of(lease.ManagedFields, "renewTime")}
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

// Erase removes the notice from a Lease, and reports whether there was one.
func Erase(lease *coordinationv1.Lease) bool {
	before := len(lease.Annotations)
	for _, key := range []string{noticeAnnotation, authorAnnotation, lifeAnnotation} {
		delete(lease.Annotations, key)
	}
	return len(lease.Annotations) < before
}

func pin(lease *coordinationv1.Lease, notice string, life time.Duration) {
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, noticeAnnotation, notice)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, authorAnnotation, ptr.Deref(lease.Spec.HolderIdentity, ""))
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, lifeAnnotation, life.String())
}
