package hold

import "time"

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
