package election

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A replacement changes an annotation that, unlike the leader's own, outlasts its author.
type replacement struct{ key, from, to string }

// Stored returns an annotation of the Lease as this replica last read or wrote it.
func (e *Elector) Stored(key string) string {
	if e.leases == nil {
		return ""
	}
	if seen := e.leases.seen.Load(); seen != nil {
		return (*seen)[key]
	}
	return ""
}

// Replace has the next renewal change an annotation, or remove it if to is empty. That is
// done only if it still is from, so no leader overwrites what it has not read. Replace makes
// no request, and takes the place of the last call.
func (e *Elector) Replace(key, from, to string) {
	if e.leases != nil {
		e.leases.replacement.Store(&replacement{key, from, to})
	}
}

// due reports whether r, which may be nil, would change these annotations.
func (r *replacement) due(annotations map[string]string) bool {
	return r != nil && r.from != r.to && annotations[r.key] == r.from
}

func (r *replacement) apply(lease *coordinationv1.Lease) {
	switch {
	case !r.due(lease.Annotations):
	case r.to == "":
		delete(lease.Annotations, r.key)
	default:
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, r.key, r.to)
	}
}
