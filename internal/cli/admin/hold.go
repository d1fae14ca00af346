package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// quietTime is how long a hold may take before it says what it waits for.
const quietTime = 5 * time.Second

// Hold asks for a planned hold, and waits until it is in force.
// It scales nothing down itself: without a prober, nothing would end the hold.
func (h *Host) Hold(ctx context.Context, selection Selection, length time.Duration, dryRun bool) ([]Result, error) {
	r, err := h.pick(ctx, selection)
	if err != nil {
		return nil, err
	}
	// The host's clock is read up to a second behind, and a hold must not be short.
	until := h.clock.now().Add(length).Truncate(time.Second).Add(2 * time.Second)
	if dryRun && r.Leader.State != Acting && r.concernsProber(selection) {
		h.note("Warning: %s", r.Leader.Why)
	}
	h.noteShortened(r, until)
	return h.withCluster(r, dryRun,
		func(t clusterTask) Result { return t.hold(ctx, selection, until) },
		func() []Result { return h.holdTenants(ctx, r.Snapshot, selection, until, dryRun) },
	), nil
}

// noteShortened warns of each planned hold that would have lasted beyond until.
func (h *Host) noteShortened(r reading, until time.Time) {
	note := func(subject string, planned time.Time) {
		if planned.After(until) {
			h.note("Warning: this shortens the hold of %s, which was ordered until %s", subject, timestamp(planned))
		}
	}
	if r.cluster != nil {
		note(ClusterName, r.cluster.record.HoldUntil)
	}
	for _, t := range r.Tenants {
		note(t.String(), t.Overrides.HoldUntil)
	}
}

// ineligible is the outcome for what cannot be held, which is a failure only if it was named.
func (s Selection) ineligible() Outcome {
	if len(s.Names) > 0 {
		return Failed
	}
	return Skipped
}

func (h *Host) holdTenants(ctx context.Context, s Snapshot, selection Selection, until time.Time, dryRun bool) []Result {
	ts := newTasks(s.Tenants)
	ts.each(tenantsAtOnce, func(t *task) error {
		switch {
		case t.Unenrolled:
			t.end(selection.ineligible(), "no Secret or Cluster enrols it")
		case t.Unreadable: // it may well be awake
			t.end(Failed, "%s", t.Inactive)
		case t.Inactive != "":
			t.end(selection.ineligible(), "%s", t.Inactive)
		default:
			return h.override(ctx, t, hold.Overrides{HoldUntil: until}, dryRun)
		}
		return nil
	})
	if dryRun {
		for _, t := range ts.open() {
			t.end(Held, "until %s", timestamp(until))
		}
		return ts.results(dryRun)
	}

	h.awaitScaleDown(ctx, ts)
	return ts.results(dryRun)
}

// awaitScaleDown ends every task.
func (h *Host) awaitScaleDown(ctx context.Context, ts tasks) {
	began := time.Now()
	for _, t := range ts {
		t.confirmedAt = began
	}
	for ; len(ts.open()) > 0; _ = worker.Sleep(ctx, pollInterval) {
		leader := h.Leader(ctx)
		// With no Lease at all, there is no standby to wait for.
		noStandby := leader.State == Absent && leader.Lease.Name == ""
		ts.each(tenantsAtOnce, func(t *task) error {
			view, _ := leader.View(t.NamespacedName)
			var pending error
			switch {
			case ctx.Err() != nil && t.detail != "":
				pending = errors.New(t.detail)
			case leader.State != Acting:
				pending = errors.New(leader.Why)
			case !view.Held || !view.Overrides.Equal(t.Overrides):
				pending = errors.New("the prober has not taken it up")
			default:
				pending = h.checkScaledDown(ctx, t, leader)
				t.confirmedAt = time.Now()
			}

			switch {
			case pending == nil:
				t.end(Held, "until %s", timestamp(t.Overrides.HoldUntil))
			case ctx.Err() != nil, noStandby, time.Since(t.confirmedAt) > confirmTimeout, errors.Is(pending, errPermanent), !t.Overrides.Planned(h.clock.now()):
				return fmt.Errorf("the order is stored until %s, but %w", timestamp(t.Overrides.HoldUntil), pending)
			default:
				if t.detail = pending.Error(); time.Since(began) > quietTime {
					h.note("%s: waiting: %s", t, t.detail)
				}
			}
			return nil
		})
	}
}

var errPermanent = errors.New("is not known to be lowered")

// checkScaledDown returns nil when all the dependents of a tenant are scaled down.
func (h *Host) checkScaledDown(ctx context.Context, t *task, leader Leader) error {
	var permanent error
	scaledDown := 0
	for _, s := range h.Dependents.Describe(ctx, t.NamespacedName, cmp.Or(leader.Report.Config, h.opts.Config).Dependents()) {
		switch {
		case s.Permanent(), apierrors.IsForbidden(s.Err):
			permanent = fmt.Errorf("%s %w: %w", s.Dependent, errPermanent, s.Err)
		case s.Err != nil:
			return fmt.Errorf("%s cannot be read: %w", s.Dependent, s.Err)
		}
		for _, o := range s.Objects {
			switch {
			case o.Ignored:
				h.note("Warning: %s: %s/%s is not held, because of its annotation %s", t, o.GetKind(), o.GetName(), dependent.IgnoreAnnotation)
			case o.ScaledDown:
				scaledDown++
			default:
				return fmt.Errorf("%s/%s is not lowered", o.GetKind(), o.GetName())
			}
		}
	}
	if permanent == nil && scaledDown == 0 {
		return fmt.Errorf("the tenant %w: each of its dependents is absent or ignored", errPermanent)
	}
	return permanent
}
