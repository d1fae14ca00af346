package operator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/holdfast-k8s/holdfast/internal/bulletin"
	"github.com/holdfast-k8s/holdfast/internal/dependent"
	"github.com/holdfast-k8s/holdfast/internal/tenant"
)

// Subject is a tenant, with the records that holds have left on its dependents.
type Subject struct {
	tenant.Tenant
	// Records are in the order of restoring.
	Records []dependent.Record
	// Unenrolled means that only the records are left of it.
	Unenrolled bool
}

// lowered returns the records of what is still lowered.
func (s Subject) lowered() []dependent.Record {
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
	for _, failure := range found.Failures {
		h.note("Warning: %v", failure)
	}
	leader := h.Leader(ctx)
	config := h.Config(leader)
	return Survey{Leader: leader, Subjects: join(tenants, found.Records, config), Gap: gap(found, config)}, nil
}

// join gives each tenant its records.
func join(tenants []tenant.Tenant, records []dependent.Record, config *bulletin.Config) []Subject {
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
			if d.Kind.GroupKind() == r.Kind.GroupKind() && d.For(subjects[i].Name).Name == r.Name && (d.Pause == nil) == (r.Pause == nil) {
				r.Up = d.Up
			}
		}
		subjects[i].Records = append(subjects[i].Records, r)
	}

	for _, s := range subjects {
		slices.SortStableFunc(s.Records, func(a, b dependent.Record) int { return cmp.Compare(a.Up.Level, b.Up.Level) })
	}
	slices.SortFunc(subjects, func(a, b Subject) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return subjects
}

// gap passes over the kinds that cannot be a dependent of this prober, since few
// operators may list everything. Without its config, Deployments stand for them.
func gap(found dependent.Found, config *bulletin.Config) string {
	var kinds []schema.GroupKind
	for _, d := range config.Dependents() {
		kinds = append(kinds, d.Kind.GroupKind())
	}
	if config == nil {
		kinds = []schema.GroupKind{{Group: "apps", Kind: "Deployment"}}
	}
	var missed []string
	for _, resource := range found.Denied {
		if slices.ContainsFunc(kinds, func(k schema.GroupKind) bool { return mayServe(resource, k) }) {
			missed = append(missed, "you may not list "+resource.String())
		}
	}
	for _, failure := range found.Failures {
		if !discovery.IsGroupDiscoveryFailedError(failure) { // an aggregated API that is down
			missed = append(missed, failure.Error())
		}
	}
	return strings.Join(missed[:min(3, len(missed))], "; ")
}

// mayServe allows for plurals such as that of Policy.
func mayServe(resource schema.GroupResource, kind schema.GroupKind) bool {
	return resource.Group == kind.Group && strings.HasPrefix(resource.Resource, strings.TrimSuffix(strings.ToLower(kind.Kind), "y"))
}
