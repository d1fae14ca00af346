package dependent

import (
	"context"
	"errors"
)

// Forget removes a record and scales nothing, for a tenant whose counts are now
// someone else's to set. A pause is put back, since nobody else would do that.
func (h *Host) Forget(ctx context.Context, r Record, observer Observer) error {
	w := newWorkload(&Set{host: h, tenant: r.Tenant, observer: observer}, r.dependent())
	_, err := w.update(ctx, pace{h.restoring, DefaultTimeout}, func(l lever) error {
		switch s, scaled := l.(*scaling); {
		case scaled:
			return s.annotate(ctx, s.record().erasure())
		case l.held():
			return l.restore(ctx)
		default:
			return l.tidy(ctx)
		}
	})
	if errors.Is(err, errAbsent) {
		return nil
	}
	return err
}
