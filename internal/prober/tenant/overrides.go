package tenant

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

// An admin's overrides are annotations on the object that enrols a tenant. The
// prober watches that already, and Gardener patches only a Cluster's spec. Both
// are times in RFC 3339.
const (
	// HoldUntilAnnotation is the end of a planned hold.
	HoldUntilAnnotation = hold.UntilAnnotation
	// ReleasedAtAnnotation ends the hold that was due at that time.
	ReleasedAtAnnotation = "holdfast.dev/released-at"
)

func (t *Tenant) readOverrides(enrolment metav1.ObjectMeta) {
	read := func(key string) time.Time {
		text, ok := enrolment.Annotations[key]
		if !ok {
			return time.Time{}
		}
		t.HasOverrides = true
		at, err := time.Parse(time.RFC3339, text)
		// In UTC, a year at the very edge has no RFC 3339 form to be reported in.
		if at = at.UTC(); err != nil || at.Year() < 1970 || at.Year() > 9999 {
			t.ignoref("annotation %s: %.40q is not a time such as 2030-01-02T15:04:05Z", key, text)
			return time.Time{}
		}
		return at
	}
	t.Overrides.HoldUntil, t.Overrides.ReleasedAt = read(HoldUntilAnnotation), read(ReleasedAtAnnotation)

	// A date from a clock that is ahead would release outages that are yet to come.
	if written := managedfields.WriteTime(enrolment.ManagedFields, ReleasedAtAnnotation); !written.IsZero() && written.Before(t.Overrides.ReleasedAt) {
		t.Overrides.ReleasedAt = written.UTC()
	}
}
