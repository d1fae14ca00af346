package dependent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// RecordedTenants returns the tenants that the records on these dependents name, in all
// namespaces. Unlike [Host.Find], it needs only the RBAC permission to list what is watched.
// With an error, it returns those that it could find.
func (h *Host) RecordedTenants(ctx context.Context, dependents []Dependent) (sets.Set[types.NamespacedName], error) {
	type query struct {
		resource       resource
		labels, fields string
	}
	tenants, asked := sets.New[types.NamespacedName](), sets.New[query]()
	note := func(d Dependent, m *metav1.PartialObjectMetadata) {
		if d.Pause == nil {
			if name := recordOf(m)[HeldForAnnotation]; name != "" {
				tenants.Insert(types.NamespacedName{Namespace: m.Namespace, Name: name})
			}
		} else if r, err := decode[pauseRecord](m.Annotations[PauseAnnotation]); err == nil {
			tenants.Insert(types.NamespacedName{Namespace: m.Labels[PausedLabel], Name: r.Tenant})
		}
	}

	var failures error
	for _, d := range dependents {
		r, err := withLimits(ctx, limits{timeout: DefaultTimeout}, func(ctx context.Context) (resource, error) { return h.resolve(ctx, d) })
		q := query{resource: r}
		if d.Pause != nil {
			q.labels = PausedLabel
		}
		if d.Name != "" && !strings.Contains(d.Name, TenantPlaceholder) {
			q.fields = fields.OneTermEqualSelector(metav1.ObjectNameField, d.Name).String()
		}
		if err == nil && !asked.Has(q) {
			asked.Insert(q)
			options := metav1.ListOptions{LabelSelector: q.labels, FieldSelector: q.fields}
			err = h.list(ctx, r, metav1.NamespaceAll, options, func(m *metav1.PartialObjectMetadata) { note(d, m) })
		}
		if err != nil && !isPermanent(err) {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", d, err))
		}
	}
	return tenants, failures
}
