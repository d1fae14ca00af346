package hold

import "time"

// timestampResolution is the precision of managedFields times and of the Date
// header. Both are truncated, never rounded.
const timestampResolution = time.Second

// Exchange is the timing of one request that the API server answered.
type Exchange struct {
	// Sent and Received are read from the caller's clock, before the request
	// and on the arrival of the response's header.
	Sent, Received time.Time
	// Date is the response's Date header. Zero means that it had none.
	Date time.Time
}

// span is a moment on the caller's clock that is known only within bounds.
type span struct {
	earliest, latest time.Time
}

func (s span) shift(d time.Duration) span {
	return span{s.earliest.Add(d), s.latest.Add(d)}
}

// clamp moves both ends of s into bounds.
func (s span) clamp(bounds span) span {
	within := func(t time.Time) time.Time { return earlier(later(t, bounds.earliest), bounds.latest) }
	return span{within(s.earliest), within(s.latest)}
}

func (s span) overlaps(o span) bool {
	return !s.earliest.After(o.latest) && !o.earliest.After(s.latest)
}

// serverClock translates the API server's timestamps to the caller's clock, so
// that the two need not agree. The zero value knows nothing.
type serverClock struct {
	date  time.Time // a reading of the server's clock
	local span      // when it showed that
}

// sync narrows the translation with each answer, so that one slow response
// does not blur it. An answer that contradicts the earlier ones comes from a
// clock that was stepped, or from another server, and replaces them.
func (c *serverClock) sync(e Exchange) {
	if e.Date.IsZero() {
		return
	}
	local := span{e.Sent.Add(-timestampResolution), e.Received}
	if known := c.local.shift(e.Date.Sub(c.date)); !c.date.IsZero() && known.overlaps(local) {
		local = known.clamp(local)
	}
	c.date, c.local = e.Date, local
}

// locate reports when the server made a timestamp, if that can be told.
func (c *serverClock) locate(timestamp time.Time) (span, bool) {
	if c.date.IsZero() || timestamp.IsZero() {
		return span{}, false
	}
	s := c.local.shift(timestamp.Sub(c.date))
	s.latest = s.latest.Add(timestampResolution)
	return s, true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// soonest is earlier for times of which zero means never.
func soonest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// reached reports whether a time of which zero means never has come.
func reached(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
