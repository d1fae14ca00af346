package hold

import "time"

// ShortRunEnd is when to scale down a controller manager that was scaled up at started.
// notLeadingAt is the last moment since then at which it was seen not to have taken its
// Lease, and zero if the Lease cannot be seen.
//
// The nodes' grace begins when it takes the Lease, for which it first waits 15 s. Half a grace
// from the scale-up would be over by then. So without the Lease a run is timed from the
// scale-up, as if the grace began there, and has the deadline of any scale-down.
func ShortRunEnd(started, notLeadingAt time.Time, grace time.Duration) time.Time {
	if notLeadingAt.IsZero() {
		return started.Add(ScaleDownWithin(grace))
	}
	return notLeadingAt.Add(ShortRunLimit(grace))
}

// AbandonAt is when a hold ends because the cluster's credentials were deleted, and zero
// for never. noticed is when they were found missing.
//
// seenGoing is false for a process that never had them. They may then have gone at any
// time in the hold, and a restart must not put off its end by more than a grace.
func AbandonAt(v Verdict, cfg Config, noticed time.Time, seenGoing bool) time.Time {
	switch {
	case !v.Held() || v.Planned || cfg.PartialTimeout == 0:
		return time.Time{}
	case seenGoing:
		return noticed.Add(cfg.PartialTimeout)
	default:
		return later(v.Since.Add(cfg.PartialTimeout), noticed.Add(cfg.Grace))
	}
}
