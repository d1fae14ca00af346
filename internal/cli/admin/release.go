package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// settleTime lets an override reach a prober that runs but cannot be heard from.
const settleTime = 2 * time.Second

// Release ends each selected hold, and returns when the tenants' dependents are restored.
func (h *Host) Release(ctx context.Context, selection Selection, dryRun bool) ([]Result, error) {
	r, err := h.pick(ctx, selection)
	if err == nil {
		err = h.confirm(ctx, r.risks(h.clock.now()), dryRun)
	}
	if err != nil {
		return nil, err
	}
	if r.Leader.State != Acting && r.concernsProber(selection) {
		h.note("Warning: %s", r.Leader.Why)
	}
	if r.Leader.State == Foreign && r.concernsProber(selection) {
		h.note("Warning: that program knows no orders, and may lower the dependents again")
	}
	return h.withCluster(r, dryRun,
		func(t clusterTask) Result { return t.release(ctx) },
		func() []Result { return h.releaseTenants(ctx, r.Snapshot, selection, dryRun) },
	), nil
}

// releaseTenants stores the override first, so that no prober scales the dependents down
// again. One that acts then restores them. What it leaves, which without a prober is
// everything, is restored from here.
func (h *Host) releaseTenants(ctx context.Context, s Snapshot, selection Selection, dryRun bool) []Result {
	ts := newTasks(s.Tenants)
	ts.each(tenantsAtOnce, func(t *task) error {
		now := h.clock.now()
		view, reported := s.Leader.View(t.NamespacedName)
		switch {
		case t.Unenrolled && len(selection.Names) == 0:
			t.end(Skipped, "no Secret or Cluster enrols it, so it may be on its way out; release it by name to restore it")
			return nil
		case t.Unenrolled:
			var err error
			if t.Inactive, err = h.namespaceGone(ctx, t); err != nil {
				return err
			}
		case t.Overrides.Planned(now), // even if inactive, or it would be held on waking
			t.Inactive == "" && (!reported || view.Held || view.Restoring || len(t.ScaledDown()) > 0):
			if err := h.override(ctx, t, hold.Overrides{ReleasedAt: now}, dryRun); err != nil {
				return err
			}
		default:
			t.end(Skipped, "it is not held")
		}
		if t.Inactive != "" {
			t.end(Skipped, "%s, so nothing is scaled", t.Inactive)
		}
		return nil
	})

	if dryRun {
		ts.conclude()
	} else if len(ts.open()) > 0 {
		h.awaitProber(ctx, ts)
		h.finish(ctx, selection.Scope(), ts)
	}
	return ts.results(dryRun)
}

// awaitProber returns when no prober is at work on the open tasks any more.
func (h *Host) awaitProber(ctx context.Context, ts tasks) {
	began := time.Now()
	for waiting := true; waiting && worker.Sleep(ctx, pollInterval) == nil; {
		leader := h.Leader(ctx)
		waiting = leader.State != Acting && time.Since(began) < settleTime
		for _, t := range ts.open() {
			switch view, reported := leader.View(t.NamespacedName); {
			case t.Unenrolled: // It has nowhere to store an override, and the prober scales down nothing new.
			case !reported:
				waiting = waiting || time.Since(began) < settleTime
			case view.Overrides.Equal(t.Overrides) && !view.Held:
				if view.Restoring && view.Failure == "" {
					h.note("%s: the prober is restoring the dependents", t)
					waiting = true
				}
			case time.Since(began) < confirmTimeout:
				waiting = true
			case view.Overrides.Equal(t.Overrides):
				t.end(Failed, "the prober holds it for an outage that began after the order; check the prober's clock, and release it again")
			case view.Held:
				t.end(Failed, "the order is stored, but the prober has not seen it, and would lower the dependents again")
			}
		}
	}
}

// finish restores what is left, checks the result, and ends every task.
func (h *Host) finish(ctx context.Context, namespace string, ts tasks) {
	left, gap, err := h.records(ctx, namespace)
	if err == nil && slices.ContainsFunc(ts.open(), func(t *task) bool { return len(left[t.NamespacedName]) > 0 }) {
		// All at once, since restoring is mostly waiting.
		ts.each(-1, func(t *task) error {
			if len(left[t.NamespacedName]) == 0 {
				return nil
			}
			// The levels that are up already must be ready before the next.
			t.Records = merge(t.Records, left[t.NamespacedName])
			return h.restore(ctx, t)
		})
		left, gap, err = h.records(ctx, namespace)
	}

	ts.each(1, func(t *task) error {
		switch records := left[t.NamespacedName]; {
		case err != nil:
			return fmt.Errorf("cannot tell whether it is restored: %w", cmp.Or(context.Cause(ctx), err))
		case len(records) > 0:
			return fmt.Errorf("%s still has the record of a hold", records[0])
		case gap != "":
			return errors.New("cannot tell whether it is restored: " + gap)
		default:
			return nil
		}
	})
	ts.conclude()
}

func (h *Host) records(ctx context.Context, namespace string) (records map[types.NamespacedName][]dependent.Record, gap string, err error) {
	s, err := h.snapshot(ctx, namespace)
	records = map[types.NamespacedName][]dependent.Record{}
	for _, t := range s.Tenants {
		records[t.NamespacedName] = t.Records
	}
	return records, s.Gap, err
}

// merge adds to earlier the records of other objects.
func merge(earlier, later []dependent.Record) []dependent.Record {
	for _, r := range later {
		if !slices.ContainsFunc(earlier, func(o dependent.Record) bool {
			return o.Kind == r.Kind && o.Namespace == r.Namespace && o.Name == r.Name && o.HeldAs() == r.HeldAs()
		}) {
			earlier = append(earlier, r)
		}
	}
	return earlier
}

// conclude ends the open tasks as released.
func (ts tasks) conclude() {
	for _, t := range ts.open() {
		t.outcome, t.dependents = Released, describe(t.ScaledDown())
		if len(t.dependents) == 0 && t.detail == "" {
			t.detail = "nothing was lowered"
		}
	}
}
