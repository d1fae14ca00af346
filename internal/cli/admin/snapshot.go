package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// reportFreshFor is how much older than the records the prober's report may be.
const reportFreshFor = 2 * time.Second

// TenantRecords is a tenant, with the records that holds have left on its dependents.
type TenantRecords struct {
	tenant.Tenant
	// Records are in the order of restoring.
	Records []dependent.Record
	// Unrecorded are the required dependents that no hold has scaled down. It is empty
	// without the prober's config.
	Unrecorded []string
	// Unenrolled means that only the records are left of it.
	Unenrolled bool
}

// ScaledDown returns the records of what is still scaled down.
func (s TenantRecords) ScaledDown() []dependent.Record {
	return slices.DeleteFunc(slices.Clone(s.Records), func(r dependent.Record) bool { return !r.Held })
}

// Snapshot is one reading of the host.
type Snapshot struct {
	Leader  Leader
	Tenants []TenantRecords
	// Gap says why something may be scaled down that no record shows. It is empty if
	// every kind that matters was searched.
	Gap string
}

// Snapshot reads the selected tenants.
func (h *Host) Snapshot(ctx context.Context, selection Selection) (Snapshot, error) {
	s, err := h.snapshot(ctx, selection.Scope())
	if err == nil {
		s.Tenants, err = selection.Pick(s.Tenants)
	}
	return s, err
}

func (h *Host) snapshot(ctx context.Context, namespace string) (Snapshot, error) {
	return h.snapshotWith(ctx, namespace, true)
}

// snapshotWith leaves out the records unless it is to search. It returns the Leader even with an error.
func (h *Host) snapshotWith(ctx context.Context, namespace string, search bool) (Snapshot, error) {
	var wg sync.WaitGroup
	var leader Leader
	var found dependent.Found
	var findErr error
	began := time.Now()
	findCtx, stopFinding := context.WithCancel(ctx)
	defer stopFinding()
	wg.Go(func() { leader = h.Leader(ctx) })
	if search {
		wg.Go(func() { found, findErr = h.Dependents.Find(findCtx, namespace) })
	}
	tenants, err := h.Tenants.List(ctx, namespace, "")
	if err != nil {
		stopFinding()
	}
	if wg.Wait(); err != nil {
		return Snapshot{Leader: leader}, fmt.Errorf("cannot list the tenants: %w", err)
	} else if findErr != nil {
		return Snapshot{Leader: leader}, findErr
	}
	if time.Since(began) > reportFreshFor {
		leader = h.Leader(ctx)
	}
	for _, miss := range found.Misses {
		if !miss.Denied { // few operators may list everything
			h.note("Warning: %v", miss.Err)
		}
	}
	if leader.State == Acting {
		// It would obey no override in another namespace. What it once scaled down there shows as unenrolled.
		allowed := tenant.Namespaces(leader.Report.Namespaces)
		tenants = slices.DeleteFunc(tenants, func(t tenant.Tenant) bool {
			if allowed.Has(t.Namespace) {
				return false
			}
			h.note("Warning: %s is left out, since its namespace is not among the prober's --tenant-namespaces", t)
			return true
		})
	}
	config := h.Config(leader)
	return Snapshot{Leader: leader, Tenants: join(tenants, found.Records, config), Gap: gap(found.Misses, config)}, nil
}

// join gives each tenant its records.
func join(enrolled []tenant.Tenant, records []dependent.Record, config *status.Config) []TenantRecords {
	tenants := make([]TenantRecords, len(enrolled))
	index := map[types.NamespacedName]int{}
	for i, t := range enrolled {
		tenants[i].Tenant, index[t.NamespacedName] = t, i
		// dependency-watchdog names no tenant, and knows of one to a namespace.
		index[types.NamespacedName{Namespace: t.Namespace}] = i
	}
	dependents := config.Dependents()
	for _, r := range records {
		i, known := index[r.Tenant]
		if !known {
			r.Tenant.Name = cmp.Or(r.Tenant.Name, r.Tenant.Namespace)
			if i, known = index[r.Tenant]; !known {
				i, index[r.Tenant] = len(tenants), len(tenants)
				tenants = append(tenants, TenantRecords{Tenant: tenant.Tenant{NamespacedName: r.Tenant}, Unenrolled: true})
			}
		}
		// Older records have no order of their own, and the prober goes by its config.
		for _, d := range dependents {
			if isOf(r, d.For(tenants[i].Name)) {
				r.Up = d.Up
			}
		}
		tenants[i].Records = append(tenants[i].Records, r)
	}

	for i, s := range tenants {
		slices.SortStableFunc(s.Records, func(a, b dependent.Record) int { return cmp.Compare(a.Up.Level, b.Up.Level) })
		for _, d := range dependents {
			d = d.For(s.Name)
			if !d.Optional && d.Name != "" && !slices.ContainsFunc(s.ScaledDown(), func(r dependent.Record) bool { return isOf(r, d) }) {
				tenants[i].Unrecorded = append(tenants[i].Unrecorded, d.String())
			}
		}
	}
	slices.SortFunc(tenants, func(a, b TenantRecords) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return tenants
}

func isOf(r dependent.Record, d dependent.Dependent) bool {
	return d.Kind.Group == r.Kind.Group && strings.EqualFold(d.Kind.Kind, r.Kind.Kind) && d.Name == r.Name && (d.Pause == nil) == (r.Pause == nil)
}

// gap ignores the kinds that cannot be a dependent of this prober. A large
// host always has some CRD whose conversion webhook is down.
func gap(misses []dependent.Miss, config *status.Config) string {
	dependents := config.Dependents()
	var causes []string
	for _, m := range misses {
		matters := slices.ContainsFunc(dependents, func(d dependent.Dependent) bool { return m.Covers(d.Kind.GroupKind()) })
		if config == nil {
			// Any kind may be one. But a missing permission, or an aggregated API that is down, is too common to count.
			matters = m.Covers(schema.GroupKind{Group: "apps", Kind: "Deployment"}) || !m.Denied && m.Kind != ""
		}
		if matters {
			causes = append(causes, m.Err.Error())
		}
	}
	return strings.Join(causes[:min(3, len(causes))], "; ")
}
