package dependent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// Record is what one object says of a hold. An object that is both paused and
// scaled has two. Whoever can annotate the object may have written its text.
type Record struct {
	// Tenant has no name if dependency-watchdog wrote the record.
	Tenant types.NamespacedName
	// Since is when the hold began, or zero if the record does not say.
	Since time.Time

	Kind schema.GroupVersionKind
	// Namespace is empty for a cluster-scoped object.
	Namespace, Name string
	// Held means that the object is still scaled down, and would be restored.
	// Otherwise the record is a leftover, which restoring only removes.
	Held bool
	Up   Step

	// Replicas is the count to restore, unless Pause is set.
	Replicas int32
	// Pause is what was set, and Was is what was there before: nil for nothing.
	Pause *Pause
	Was   json.RawMessage
}

// String is the name that an [Observer] gets for the object.
func (r Record) String() string { return r.Kind.Kind + "/" + r.Name }

// HeldAs says what the hold did, such as "0 replicas" or "spec.pause=true".
func (r Record) HeldAs() string {
	if r.Pause != nil {
		return r.Pause.String()
	}
	return "0 replicas"
}

// RestoresTo says what the object returns to, such as "2 replicas",
// "spec.pause=false" or "no spec.pause".
func (r Record) RestoresTo() string {
	switch {
	case r.Pause != nil:
		return r.Pause.describe(r.Was)
	case r.Replicas == 1:
		return "1 replica"
	default:
		return fmt.Sprint(r.Replicas, " replicas")
	}
}

// Restorer returns a Set whose Restore puts back what the records of a tenant
// describe, and removes them. It cannot scale down. The caller must Close it.
func (h *Host) Restorer(tenant types.NamespacedName, records []Record, observer Observer) *Set {
	// Anyone can write a record in a namespace of their own that names this
	// tenant. Going last, it can hold up none of the tenant's own.
	foreign := func(r Record) bool { return r.Namespace != "" && r.Namespace != tenant.Namespace }
	last := math.MinInt
	for _, r := range records {
		if !foreign(r) {
			last = max(last, min(r.Up.Level, math.MaxInt-1))
		}
	}

	dependents := make([]Dependent, len(records))
	for i, r := range records {
		if foreign(r) {
			r.Up.Level = max(r.Up.Level, last+1)
		}
		dependents[i] = r.dependent()
	}
	return h.Set(tenant, dependents, observer)
}

func (r Record) dependent() Dependent {
	d := Dependent{Kind: r.Kind, Name: r.Name, Pause: r.Pause, Optional: true, Down: r.Up, Up: r.Up}
	if r.Namespace != r.Tenant.Namespace {
		d.Outside = &Outside{Namespace: r.Namespace, TenantNamespace: r.Tenant.Namespace}
	}
	return d
}

// scalingRecord reports whether m has a record of its own. A count alone is none.
func scalingRecord(kind schema.GroupVersionKind, m *metav1.PartialObjectMetadata) (Record, bool) {
	r := recordOf(m)
	if !r.active() && r[HeldForAnnotation] == "" && r[hold.SinceAnnotation] == "" && r[RestoreAnnotation] == "" {
		return Record{}, false
	}
	up := defaultStep(m.Name)
	if p, err := decode[plan](r[RestoreAnnotation]); err == nil {
		if p.Kind != kind.Kind {
			return Record{}, false
		}
		up = p.step()
	}
	replicas, _ := r.replicas() // restoring reports a bad count
	return Record{
		Tenant: types.NamespacedName{Namespace: m.Namespace, Name: r[HeldForAnnotation]}, Since: r.since(),
		Kind: kind, Namespace: m.Namespace, Name: m.Name, Up: up, Replicas: replicas,
	}, true
}

func (r *pauseRecord) record(kind schema.GroupVersionKind, m *metav1.PartialObjectMetadata) Record {
	// The field is one of the version that was written to.
	kind.Version = r.kind().Version
	return Record{
		Tenant: types.NamespacedName{Namespace: m.Labels[PausedLabel], Name: r.Tenant}, Since: r.Since,
		Kind: kind, Namespace: m.Namespace, Name: m.Name, Up: r.step(), Pause: &r.Pause, Was: r.Was,
	}
}

// Forget removes a record and scales nothing, for a tenant whose counts are now
// someone else's to set. A pause is put back, since nobody else would do that.
func (h *Host) Forget(ctx context.Context, r Record, observer Observer) error {
	w := newWorkload(&Set{host: h, tenant: r.Tenant, observer: observer}, r.dependent())
	_, err := w.update(ctx, limits{limiter: h.restoreLimit, timeout: DefaultTimeout}, func(t target) error {
		if s, scaled := t.(*scaleTarget); scaled {
			return s.annotate(ctx, s.record().removal())
		}
		return undo(ctx, t)
	})
	if errors.Is(err, errAbsent) {
		return nil
	}
	return err
}
