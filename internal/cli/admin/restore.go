package admin

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// restore does the prober's work for one tenant, and stops as the prober would.
func (h *Host) restore(ctx context.Context, t *task) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	set := h.Dependents.Restorer(t.NamespacedName, t.Records, progress{h, t, stop})
	defer set.Close()

	set.Restore(withGate(ctx, func() error {
		stopReason, err := h.stopReason(ctx, t)
		if stopReason != "" {
			err = errors.New(stopReason)
			stop(err)
		}
		return err // the write is tried again, unless that has stopped it
	}))
	if ctx.Err() != nil {
		return fmt.Errorf("the restoring has stopped: %w", context.Cause(ctx))
	}
	return nil
}

// stopReason says what has happened since the release that forbids restoring.
func (h *Host) stopReason(ctx context.Context, t *task) (string, error) {
	if t.Unenrolled {
		return h.namespaceGone(ctx, t)
	}
	current, err := h.Tenants.Refresh(ctx, t.Tenant)
	switch {
	case apierrors.IsNotFound(err):
		return "the tenant has been removed", nil
	case err != nil:
		return "", err
	case current.Inactive != "":
		return current.Inactive, nil
	case current.Overrides.Planned(h.clock.now()):
		return "a hold has been ordered", nil
	}
	if view, _ := h.Leader(ctx).View(t.NamespacedName); view.Held && view.Overrides.Equal(current.Overrides) {
		return "the prober holds it anew", nil
	}
	return "", nil
}

// namespaceGone is the only sign that an unenrolled tenant is being deleted.
func (h *Host) namespaceGone(ctx context.Context, t *task) (stopReason string, err error) {
	namespace, err := h.core.Namespaces().Get(ctx, t.Namespace, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil {
		return "it is being deleted", nil
	}
	return "", err
}

// progress implements [dependent.Observer].
type progress struct {
	host *Host
	task *task
	stop func(error)
}

func (p progress) Scaled(workload string, _, to int32) {
	p.host.note("%s: scaled %s to %d", p.task, workload, to)
}

func (p progress) Paused(workload string, _ bool) { p.host.note("%s: resumed %s", p.task, workload) }

// Problem gives up where a prober would go on trying: someone is waiting.
func (p progress) Problem(workload string, err error) {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		p.stop(fmt.Errorf("%s: %w", workload, err))
		return
	}
	p.host.note("Warning: %s: %s: %v", p.task, workload, err)
}
