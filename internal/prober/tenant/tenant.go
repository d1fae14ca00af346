// Package tenant finds the control planes that a host cluster runs, and reads
// their node leases and nodes. source.go says how to add a kind of host.
//
// Everything that comes from a tenant is untrusted: its kubeconfig may try to
// run a program, and its API server may answer with anything, of any size.
package tenant

import (
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// Label on a Secret enrols the cluster that its kubeconfig leads to. The
	// value is the tenant's name.
	Label = "holdfast.dev/tenant"

	// KeyAnnotation on such a Secret names the key that has the kubeconfig.
	KeyAnnotation = "holdfast.dev/kubeconfig-key"
	// ServerAnnotation on such a Secret replaces the kubeconfig's server URL.
	ServerAnnotation = "holdfast.dev/server"
	// ServerNameAnnotation on such a Secret is the name that the server's
	// certificate must have, if that is not the one in the URL.
	ServerNameAnnotation = "holdfast.dev/tls-server-name"
	// GraceAnnotation on such a Secret is the tenant's node monitor grace period.
	GraceAnnotation = "holdfast.dev/node-monitor-grace-period"
	// PartialTimeoutAnnotation on such a Secret, or on a Gardener Cluster, is
	// how long a partial hold stands.
	PartialTimeoutAnnotation = "holdfast.dev/partial-hold-timeout"
	// InactiveAnnotation on such a Secret, if true, has the tenant left alone, as while it hibernates.
	InactiveAnnotation = "holdfast.dev/inactive"

	defaultKey = "kubeconfig"
)

// Tenant is a control plane as the host cluster describes it.
type Tenant struct {
	// NamespacedName is the tenant's name, and the namespace of its Secret and
	// its dependents.
	types.NamespacedName

	// Inactive says why the tenant must be left alone. Empty means that it is
	// to be protected.
	Inactive string
	// Unreadable means that it is inactive only because its Shoot cannot be parsed.
	Unreadable bool
	// Labels are those of the object that enrols it: its Cluster, or its Secret.
	Labels map[string]string
	// Overrides come from the annotations of that object.
	Overrides hold.Overrides
	// HasOverrides means that it has such an annotation, usable or not.
	HasOverrides bool
	// Secret is where the kubeconfig is, or should be.
	Secret corev1.ObjectReference
	Access Access
	// SecretGone means that there is no such Secret.
	SecretGone bool

	// Grace is the tenant's node monitor grace period. Zero means the default.
	Grace time.Duration
	// PartialTimeout is how long a partial hold stands, zero being for ever.
	// Nil means the default.
	PartialTimeout *time.Duration
	// Ignored has the settings that are unusable and were left at their defaults.
	Ignored []error

	source sourceID
	// created is the creation time of the Secret that enrols it, if one does.
	created time.Time
	// shoot is nil unless Gardener runs the tenant.
	shoot *shootRules
}

// Gardener reports whether Gardener's rules say which nodes count.
func (t Tenant) Gardener() bool { return t.shoot != nil }

func (t *Tenant) ignoref(format string, args ...any) {
	t.Ignored = append(t.Ignored, fmt.Errorf(format, args...))
}

// setGrace and setPartialTimeout fall back on the default: a typing error must
// not leave a tenant unprotected.
func (t *Tenant) setGrace(source, text string) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		t.ignoref("%s: %.40q is not a positive duration such as 40s", source, text)
		return
	}
	t.Grace = d
}

func (t *Tenant) setPartialTimeout(annotations map[string]string) {
	text, ok := annotations[PartialTimeoutAnnotation]
	if !ok {
		return
	}
	d, err := hold.ParsePartialTimeout(text)
	if err != nil {
		t.ignoref("annotation %s: %w", PartialTimeoutAnnotation, err)
		return
	}
	t.PartialTimeout = &d
}

func (t *Tenant) setInactive(annotations map[string]string) {
	text, ok := annotations[InactiveAnnotation]
	if inactive, err := strconv.ParseBool(text); inactive {
		t.Inactive = "its Secret has the annotation " + InactiveAnnotation
	} else if ok && err != nil {
		t.ignoref("annotation %s: %.40q is not true or false", InactiveAnnotation, text)
	}
}
