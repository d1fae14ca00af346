package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// ErrNoCluster is for a [ClusterName] that means nothing.
var ErrNoCluster = errors.New("neither holdfast's controller manager nor the sentinel holds this cluster's nodes")

// reading is a snapshot with the cluster's own hold.
type reading struct {
	Snapshot
	// cluster is nil if there is no such hold, if it is not selected, or if clusterErr is set.
	cluster    *cluster
	clusterErr error
}

// read returns everything in the selection's scope.
func (h *Host) read(ctx context.Context, selection Selection) (r reading, err error) {
	var wg sync.WaitGroup
	if selection.mayMeanCluster() {
		wg.Go(func() { r.cluster, r.clusterErr = h.cluster(ctx) })
	}
	// The search for records asks every API, and an aggregated one hangs while the nodes are cut off.
	search := !selection.namesOnlyCluster()
	r.Snapshot, err = h.snapshotWith(ctx, selection.Scope(), search)
	if wg.Wait(); err == nil && !search && r.mayMeanTenant(selection) {
		r.Snapshot, err = h.snapshot(ctx, selection.Scope())
	}

	// Whoever looks after a cluster without tenants need not be allowed to list Secrets.
	if apierrors.IsForbidden(err) && r.cluster != nil && (!search || r.Leader.Lease.Name == "") {
		if search && r.Leader.State != Absent {
			h.note("Warning: any tenants are left out: %v", err)
		}
		err = nil
	}
	return r, err
}

// mayMeanTenant reports whether names that look like the cluster's or a node's could lead to a tenant.
func (r reading) mayMeanTenant(selection Selection) bool {
	return r.cluster == nil && r.clusterErr == nil || slices.ContainsFunc(r.Tenants, selection.has) ||
		slices.ContainsFunc(selection.Names, func(name string) bool { return len(r.withLateNode(strings.TrimPrefix(name, nodePrefix))) > 0 })
}

// withLateNode returns the tenants for which the prober names that node. It names only a few of each tenant's.
func (s Snapshot) withLateNode(node string) []TenantRecords {
	return s.reportedAs(func(view status.Tenant) bool {
		return view.LateNodes != nil && slices.Contains(view.LateNodes.Names, node)
	})
}

// reportedAs returns the tenants whose entry in the prober's report matches. A missing entry is zero.
func (s Snapshot) reportedAs(matches func(status.Tenant) bool) []TenantRecords {
	return slices.DeleteFunc(slices.Clone(s.Tenants), func(t TenantRecords) bool {
		view, _ := s.Leader.View(t.NamespacedName)
		return !matches(view)
	})
}

// pick reads what is selected. Each name must mean something.
func (h *Host) pick(ctx context.Context, selection Selection) (reading, error) {
	r, err := h.read(ctx, selection)
	if err != nil {
		return r, err
	}
	switch named := selection.namesCluster(r.Tenants); {
	case named && r.clusterErr != nil:
		return r, r.clusterErr
	case named && r.cluster == nil && !selection.Lenient:
		return r, ErrNoCluster
	case named:
		if selection.Names = slices.DeleteFunc(slices.Clone(selection.Names), func(name string) bool { return name == ClusterName }); len(selection.Names) == 0 {
			r.Tenants = nil
		}
	case len(selection.Names) > 0:
		r.cluster, r.clusterErr = nil, nil
	case apierrors.IsForbidden(r.clusterErr) && len(r.Tenants) > 0: // The prober's commands need no such permission.
		r.clusterErr = nil
	case r.clusterErr != nil && len(r.Tenants) == 0: // "No tenants" would pass for "no hold".
		return r, r.clusterErr
	case r.clusterErr != nil:
		h.note("Warning: %v", r.clusterErr)
	}
	r.Tenants, err = selection.Pick(r.Tenants)
	return r, err
}

// concernsProber reports whether the lack of a prober is worth a warning.
func (r reading) concernsProber(selection Selection) bool {
	return len(r.Tenants) > 0 || r.cluster == nil && (!selection.Lenient || len(selection.Names) == 0)
}

// withCluster runs the work on the cluster's own hold, if that is selected, beside that on the tenants.
func (h *Host) withCluster(r reading, dryRun bool, own func(clusterTask) Result, tenants func() []Result) []Result {
	var wg sync.WaitGroup
	results := []Result{}
	if r.cluster != nil {
		wg.Go(func() { results = append(results, own(clusterTask{r.cluster, h, dryRun})) })
	}
	ofTenants := tenants()
	wg.Wait()
	return append(results, ofTenants...)
}
