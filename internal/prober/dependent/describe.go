package dependent

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// A Description is the current state of one dependent of a tenant.
type Description struct {
	// Dependent has no placeholders.
	Dependent
	// Resource is empty if the host has no such kind, or it cannot be a dependent.
	Resource schema.GroupResource
	// Namespace is empty for a cluster-scoped kind.
	Namespace string
	// WatchedName is the one name under which the kind is watched for it, in all
	// namespaces. Empty stands for any.
	WatchedName string

	Objects []ObjectState
	// Err is why there are no Objects. It is nil for an optional dependent that is absent.
	Err error
}

// Permanent reports whether Err would be the same for any reader, at any retry.
func (s Description) Permanent() bool { return isPermanent(s.Err) }

// Absent reports whether Err says that the dependent, or its kind, does not exist.
func (s Description) Absent() bool { return errors.Is(s.Err, errAbsent) }

// ObjectState is one object of a dependent.
type ObjectState struct {
	*unstructured.Unstructured
	// ScaledDown means that it is at zero, or paused, whoever did that.
	ScaledDown bool
	// Ignored means that it has [IgnoreAnnotation].
	Ignored bool
	// ViaScale means that it is scaled through its subresource.
	ViaScale bool
	// Stranded says why it would not be restored, although it looks held.
	Stranded error
}

// Recorded reports whether it has the record of a hold that scales it, in either form.
func (o ObjectState) Recorded() bool { return recordOf(o).active() }

// Describe reads the dependents of a tenant, as a hold would. It writes nothing.
func (h *Host) Describe(ctx context.Context, tenant types.NamespacedName, dependents []Dependent) []Description {
	descriptions := make([]Description, len(dependents))
	for i, d := range dependents {
		w := newWorkload(&Set{host: h, tenant: tenant}, d)
		s := Description{Dependent: w.Dependent, Namespace: w.watchKey.Namespace}
		if w.commonName {
			s.WatchedName = w.Name
		}
		targets, err := w.read(ctx, limits{limiter: h.cleanUpLimit, timeout: DefaultTimeout})
		if !w.Optional || !errors.Is(err, errAbsent) && w.unusable == nil {
			s.Err = err
		}
		h.mu.Lock()
		if r, known := h.resources[w.Kind]; known && w.unusable == nil && r.suits(w.Dependent) == nil {
			s.Resource = r.GroupResource()
		}
		h.mu.Unlock()

		for _, t := range targets {
			var o ObjectState
			switch t := t.(type) {
			case *scaleTarget:
				o = ObjectState{Unstructured: t.Unstructured, ScaledDown: t.replicas == 0, ViaScale: !t.builtIn()}
			case *pauseTarget:
				o = ObjectState{Unstructured: t.Unstructured, ScaledDown: w.Pause.isSetIn(t.Unstructured)}
			}
			o.Ignored, o.Stranded = record(o.GetAnnotations()).ignored(), t.stranded()
			s.Objects = append(s.Objects, o)
		}
		descriptions[i] = s
	}
	return descriptions
}
