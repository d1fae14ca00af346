package dependent

import (
	"context"
	"errors"
)

// Forget removes a record and scales nothing, for a tenant whose counts are now
// someone else's to set. A pause is put back, since nobody else would do that.
func (h *Host) Forget(ctx context.Context, r Record, observer Observer) error {
	w := newWorkload(&Set{host: h, tenant: r.Tenant, observer: observer}, r.dependent())
	_, err := w.update(ctx, limits{h.restoring, DefaultTimeout}, func(t target) error {
		switch s, scaled := t.(*scaleTarget); {
		case scaled:
			return s.annotate(ctx, s.record().removal())
		case t.held():
			return t.restore(ctx)
		default:
			return t.cleanUp(ctx)
		}
	})
	if errors.Is(err, errAbsent) {
		return nil
	}
	return err
}
