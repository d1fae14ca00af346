package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// Subject is a tenant, with the records that holds have left on its dependents.
type Subject struct {
	tenant.Tenant
	// Records are in the order of restoring.
	Records []dependent.Record
	// Unrecorded are the required dependents that no hold has lowered. It is empty
	// without the prober's config.
	Unrecorded []string
	// Unenrolled means that only the records are left of it.
	Unenrolled bool
}

// Lowered returns the records of what is still lowered.
func (s Subject) Lowered() []dependent.Record {
	return slices.DeleteFunc(slices.Clone(s.Records), func(r dependent.Record) bool { return !r.Held })
}

// Survey is one reading of the host.
type Survey struct {
	Leader   Leader
	Subjects []Subject
	// Gap says why something may be lowered that no record shows. It is empty if
	// every kind that matters was searched.
	Gap string
}

// Survey reads the selected tenants.
func (h *Host) Survey(ctx context.Context, selection Selection) (Survey, error) {
	s, err := h.survey(ctx, selection.Scope())
	if err == nil {
		s.Subjects, err = selection.Pick(s.Subjects)
	}
	return s, err
}

func (h *Host) survey(ctx context.Context, namespace string) (Survey, error) {
	tenants, err := h.Tenants.List(ctx, namespace, "")
	if err != nil {
		return Survey{}, fmt.Errorf("cannot list the tenants: %w", err)
	}
	found, err := h.Dependents.Find(ctx, namespace)
	if err != nil {
		return Survey{}, err
	}
	for _, miss := range found.Misses {
		if !miss.Denied { // few operators may list everything
			h.note("Warning: %v", miss.Err)
		}
	}
	leader := h.Leader(ctx)
	if leader.Presence == Acting {
		// It would obey no order in another namespace. What it once lowered there shows as unenrolled.
		allowed := tenant.Namespaces(leader.Bulletin.Namespaces)
		tenants = slices.DeleteFunc(tenants, func(t tenant.Tenant) bool {
			if allowed.Has(t.Namespace) {
				return false
			}
			h.note("Warning: %s is left out, since its namespace is not among the prober's --tenant-namespaces", t)
			return true
		})
	}
	config := h.Config(leader)
	return Survey{Leader: leader, Subjects: join(tenants, found.Records, config), Gap: gap(found.Misses, config)}, nil
}

// join gives each tenant its records.
func join(tenants []tenant.Tenant, records []dependent.Record, config *status.Config) []Subject {
	subjects := make([]Subject, len(tenants))
	index := map[types.NamespacedName]int{}
	for i, t := range tenants {
		subjects[i].Tenant, index[t.NamespacedName] = t, i
		// dependency-watchdog names no tenant, and knows of one to a namespace.
		index[types.NamespacedName{Namespace: t.Namespace}] = i
	}
	dependents := config.Dependents()
	for _, r := range records {
		i, known := index[r.Tenant]
		if !known {
			r.Tenant.Name = cmp.Or(r.Tenant.Name, r.Tenant.Namespace)
			if i, known = index[r.Tenant]; !known {
				i, index[r.Tenant] = len(subjects), len(subjects)
				subjects = append(subjects, Subject{Tenant: tenant.Tenant{NamespacedName: r.Tenant}, Unenrolled: true})
			}
		}
		// Older records have no order of their own, and the prober goes by its config.
		for _, d := range dependents {
			if isOf(r, d.For(subjects[i].Name)) {
				r.Up = d.Up
			}
		}
		subjects[i].Records = append(subjects[i].Records, r)
	}

	for i, s := range subjects {
		slices.SortStableFunc(s.Records, func(a, b dependent.Record) int { return cmp.Compare(a.Up.Level, b.Up.Level) })
		for _, d := range dependents {
			d = d.For(s.Name)
			if !d.Optional && d.Name != "" && !slices.ContainsFunc(s.Lowered(), func(r dependent.Record) bool { return isOf(r, d) }) {
				subjects[i].Unrecorded = append(subjects[i].Unrecorded, d.String())
			}
		}
	}
	slices.SortFunc(subjects, func(a, b Subject) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return subjects
}

func isOf(r dependent.Record, d dependent.Dependent) bool {
	return d.Kind.Group == r.Kind.Group && strings.EqualFold(d.Kind.Kind, r.Kind.Kind) && d.Name == r.Name && (d.Pause == nil) == (r.Pause == nil)
}

// gap passes over the kinds that cannot be a dependent of this prober. A large
// host always has some CRD whose conversion webhook is down.
func gap(misses []dependent.Miss, config *status.Config) string {
	dependents := config.Dependents()
	var causes []string
	for _, m := range misses {
		matters := slices.ContainsFunc(dependents, func(d dependent.Dependent) bool { return m.Covers(d.Kind.GroupKind()) })
		if config == nil {
			// Any kind may be one. But a missing right, or an aggregated API that is down, is too common to count.
			matters = m.Covers(schema.GroupKind{Group: "apps", Kind: "Deployment"}) || !m.Denied && m.Kind != ""
		}
		if matters {
			causes = append(causes, m.Err.Error())
		}
	}
	return strings.Join(causes[:min(3, len(causes))], "; ")
}
