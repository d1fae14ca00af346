package dependent

import (
	"context"
	"hash/crc32"
	"slices"
	"time"
)

// LiftLength is how long a pause that is lifted at an interval stays lifted.
//
// The operator then scales its workloads up, and the hold scales them down again. A
// controller manager that starts meanwhile gives every node a whole grace, so it is
// stopped before it can set one to NotReady.
func LiftLength(interval, grace time.Duration) time.Duration { return min(grace/2, interval/4) }

// lift is one period in which a pause is lifted.
type lift struct{ from, until time.Time }

// nextLift returns the lift that is under way at now, or else the next. It is zero
// if the pause is never lifted.
//
// The times follow from the clock and the tenant's name. So the pauses of a tenant
// are lifted together, under any leader, and tenants that were cut off together do
// not all start pods in the host at once.
func (w *workload) nextLift(hold Hold, now time.Time) lift {
	interval := w.LiftEvery
	length := LiftLength(interval, hold.Grace)
	if w.Up.Delay >= length {
		return lift{}
	}
	fraction := float64(crc32.ChecksumIEEE([]byte(w.set.tenant.String()))) / (1 << 32)
	offset := time.Duration(fraction * float64(interval))

	// The first lift comes when the hold has stood for an interval.
	earliest := now.Add(-length)
	if first := hold.Since.Add(interval); first.After(earliest) {
		earliest = first
	}
	start := earliest.Add(-offset).Truncate(interval).Add(offset).Add(interval)
	return lift{from: start.Add(w.Up.Delay), until: start.Add(length)}
}

func (l lift) covers(now time.Time) bool { return !now.Before(l.from) && now.Before(l.until) }

// shorten cuts a wait that began at now, to end when the lift begins or ends.
func (l lift) shorten(wait time.Duration, now time.Time) time.Duration {
	switch {
	case l.covers(now):
		return min(wait, time.Until(l.until))
	case now.Before(l.from):
		return min(wait, time.Until(l.from))
	default:
		return wait
	}
}

// lift puts the former value back but keeps the record, so that the object is paused
// again even by a new leader that cannot read the tenant.
func (p *pauseTarget) lift(ctx context.Context) error {
	if !p.held() {
		return nil
	}
	r := p.own()
	r.Lifted = true
	if err := p.store(ctx, p.putBack(patch{}), *r); err != nil {
		return err
	}
	p.workload.set.observer.Paused(p.String(), false)
	return nil
}

// liftedLately reports whether an operator is expected to have scaled its workloads up.
func (s *Set) liftedLately(hold Hold, now time.Time) bool {
	return slices.ContainsFunc(s.workloads, func(w *workload) bool {
		l := w.nextLift(hold, now.Add(-2*hold.Recheck))
		return !l.from.IsZero() && !now.Before(l.from)
	})
}
