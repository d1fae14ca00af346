package hold

import "time"

// releaseSlack covers the two times that a release's date is cut to the second:
// by the clock that it is read from, and by its format.
const releaseSlack = 2 * timestampResolution

// Overrides are what an operator has asked for. All are times, so that nobody has
// to remove them: the prober may have no permission to.
type Overrides struct {
	// HoldUntil is the end of a planned hold, which stands whatever the leases
	// say, and outranks a release. Then it ends like any other, on evidence.
	HoldUntil time.Time `json:"holdUntil,omitzero"`
	// ReleasedAt releases the hold that was due at that time, and no later one.
	// That hold ends after one period of calm.
	ReleasedAt time.Time `json:"releasedAt,omitzero"`
}

// Planned reports whether a planned hold is in force.
func (o Overrides) Planned(now time.Time) bool { return now.Before(o.HoldUntil) }

// Equal reports whether o and other ask for the same.
func (o Overrides) Equal(other Overrides) bool {
	return o.HoldUntil.Equal(other.HoldUntil) && o.ReleasedAt.Equal(other.ReleasedAt)
}

// releases reports whether ReleasedAt covers an outage that began at onset.
func (o Overrides) releases(onset time.Time) bool {
	return !o.ReleasedAt.IsZero() && onset.Before(o.ReleasedAt.Add(releaseSlack))
}
