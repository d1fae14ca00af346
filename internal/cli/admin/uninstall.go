package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// Uninstall removes from the whole host what the prober and these commands have
// written. It restores the dependents of active tenants, and scales no others.
func (h *Host) Uninstall(ctx context.Context, dryRun bool) ([]Result, error) {
	if !dryRun {
		if err := h.awaitAbsence(ctx); err != nil {
			return nil, err
		}
	}
	s, err := h.snapshot(ctx, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	var incomplete error // no reason to leave scaled down what was found
	if s.Gap != "" {
		incomplete = errors.New("cannot find all that is lowered: " + s.Gap)
	}

	ts := newTasks(s.Tenants)
	ts.each(tenantsAtOnce, func(t *task) (err error) {
		switch {
		case t.Unenrolled:
			t.Inactive, err = h.namespaceGone(ctx, t)
		case t.HasOverrides:
			err = h.override(ctx, t, hold.Overrides{}, dryRun)
		case len(t.Records) == 0:
			t.end(Skipped, "it has no order and no record")
			return nil
		}
		if err != nil || t.Inactive == "" {
			return err
		}
		// Gardener leaves a workload with a record at zero, even when its Shoot wakes.
		for _, r := range t.Records {
			if !dryRun {
				err = errors.Join(err, h.Dependents.Forget(ctx, r, progress{host: h, task: t}))
			}
		}
		t.end(Released, "%s, so its records are removed and nothing is scaled", t.Inactive)
		return err
	})
	if dryRun {
		ts.conclude()
		return ts.results(dryRun), incomplete
	}

	h.finish(ctx, metav1.NamespaceAll, ts)
	results := ts.results(dryRun)
	if incomplete != nil || slices.ContainsFunc(results, func(r Result) bool { return r.Outcome == Failed }) {
		return results, incomplete // the next attempt may need the config in the report
	}
	return results, h.eraseReports(ctx)
}

// awaitAbsence gives a prober that is being removed the time to go. Without the
// overrides, one that stays would scale the dependents down again.
func (h *Host) awaitAbsence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	for {
		switch leader := h.Leader(context.WithoutCancel(ctx)); {
		case leader.State == Absent:
			return nil
		case leader.State == Unknown:
			return errors.New("cannot tell whether a prober still acts: " + leader.Why)
		case leader.State == Foreign:
			h.note("Warning: %s. It may lower the dependents again.", leader.Why)
			return nil
		case worker.Sleep(ctx, pollInterval) != nil:
			return fmt.Errorf("a prober still renews the Lease %s, and would lower the dependents again; remove it first", leader.Lease)
		default:
			h.note("Waiting for the prober to stop")
		}
	}
}

// eraseReports leaves the Lease itself, which dependency-watchdog shares.
func (h *Host) eraseReports(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		leases, err := h.electionLeases(ctx)
		for _, lease := range leases {
			_, hasHistory := lease.Annotations[incident.Annotation]
			delete(lease.Annotations, incident.Annotation)
			if err == nil && (election.RemoveAnnotation(&lease) || hasHistory) {
				_, err = h.leases.Leases(lease.Namespace).Update(ctx, &lease, metav1.UpdateOptions{})
			}
		}
		return err
	})
}
