package hold

import "time"

// NextShortRun is when the controller manager of a held cluster is next due to run
// briefly, to sign certificates and update endpoints. last is when the previous
// run began, or zero. The result may be in the past, and is zero if none is due
// while the verdict stays as it is.
//
// A planned hold has none: its operator has asked for stopped controllers, and has
// said for how long.
func NextShortRun(v Verdict, cfg Config, last time.Time) time.Time {
	aboutToEnd := v.Phase == Recovering && !v.Blind
	if !v.Held() || v.Planned || v.GivesWay || aboutToEnd {
		return time.Time{}
	}
	return later(v.Since, last).Add(cfg.window())
}

// ShortRunLimit is how long a short run may last. A controller manager that has
// just started gives every node a whole grace, so the other half is left to stop it.
func ShortRunLimit(grace time.Duration) time.Duration { return grace / 2 }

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
