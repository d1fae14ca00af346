package dependent

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Sighting is how one dependent of a tenant stands.
type Sighting struct {
	// Dependent has no placeholders.
	Dependent
	// Resource is empty if the host has no such kind, or it is unfit.
	Resource schema.GroupResource
	// Namespace is empty for a cluster-scoped kind.
	Namespace string
	// WatchedName is the one name under which the kind is watched for it, in all
	// namespaces. Empty stands for any.
	WatchedName string

	Objects []Sighted
	// Err is why there are no Objects. It is nil if that is no fault.
	Err error
}

// Hopeless reports whether Err would be the same for any reader, at any retry.
func (s Sighting) Hopeless() bool { return hopeless(s.Err) }

// Absent reports whether Err says that the dependent, or its kind, does not exist.
func (s Sighting) Absent() bool { return errors.Is(s.Err, errAbsent) }

// Sighted is one object of a dependent.
type Sighted struct {
	*unstructured.Unstructured
	// Lowered means that it is at zero, or paused, whoever did that.
	Lowered bool
	// Ignored means that it has [IgnoreAnnotation].
	Ignored bool
	// ViaScale means that it is scaled through its subresource.
	ViaScale bool
	// Stranded says why it would not be restored, although it looks held.
	Stranded error
}

// Sight reads the dependents of a tenant, as a hold would. It writes nothing.
func (h *Host) Sight(ctx context.Context, tenant types.NamespacedName, dependents []Dependent) []Sighting {
	sightings := make([]Sighting, len(dependents))
	for i, d := range dependents {
		w := newWorkload(&Set{host: h, tenant: tenant}, d)
		s := Sighting{Dependent: w.Dependent, Namespace: w.target.Namespace}
		if w.commonName {
			s.WatchedName = w.Name
		}
		levers, err := w.read(ctx, pace{h.tidying, DefaultTimeout})
		if !w.Optional || !errors.Is(err, errAbsent) && w.unusable == nil {
			s.Err = err
		}
		h.mu.Lock()
		if r, known := h.resources[w.Kind]; known && w.unusable == nil && r.suits(w.Dependent) == nil {
			s.Resource = r.GroupResource()
		}
		h.mu.Unlock()

		for _, l := range levers {
			var o Sighted
			switch l := l.(type) {
			case *scaling:
				o = Sighted{Unstructured: l.Unstructured, Lowered: l.replicas == 0, ViaScale: !l.builtIn()}
			case *pausing:
				o = Sighted{Unstructured: l.Unstructured, Lowered: w.Pause.isSetIn(l.Unstructured)}
			}
			o.Ignored, o.Stranded = record(o.GetAnnotations()).ignored(), l.stranded()
			s.Objects = append(s.Objects, o)
		}
		sightings[i] = s
	}
	return sightings
}
