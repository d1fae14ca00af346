package sizing

import "time"

const (
	hour = int64(time.Hour / time.Millisecond)
	tick = hour / ticksAnHour
	// lastSecond is the end of the year 9999.
	lastSecond = 253402300799
)

// A clock cuts the samples' times into hours, counted from the first sample. Its
// times are Unix milliseconds.
//
// It follows any jump ahead, which is what a gap looks like. A jump back is believed
// only once samples have kept to the earlier time for an hour. So one sample from the
// future closes one hour early, and a node whose clock is wrong cannot make hours fly.
type clock struct {
	started bool
	opened  int64 // the start of the open hour
	elapsed int64 // how far into it the samples have come
	newest  int64

	// behind says that every sample since the one at behindSince was long before opened.
	behind      bool
	behindSince int64
}

// advance takes the time of a sample, and reports whether it opens another hour. If
// not, the sample counts for the open hour, however late it is.
func (c *clock) advance(t time.Time) (turned bool) {
	at := millis(t)
	switch {
	case !c.started:
		*c = clock{started: true, opened: at, newest: at}
		return false
	case at >= c.opened+hour:
		elapsed := (at - c.opened) % hour
		*c = clock{started: true, opened: at - elapsed, elapsed: elapsed, newest: at}
		return true
	case at >= c.opened-hour:
		c.elapsed, c.newest = max(c.elapsed, at-c.opened), max(c.newest, at)
		c.behind, c.behindSince = false, 0
		return false
	case !c.behind || at < c.behindSince:
		c.behind, c.behindSince = true, at
		return false
	case at >= c.behindSince+hour:
		*c = clock{started: true, opened: at, newest: at}
		return true
	default:
		return false
	}
}

// number names the open hour. Only differences of a few days matter, so it may wrap.
func (c *clock) number() uint16 { return uint16(c.opened / hour) }

// tickStart names the five minutes that the samples have come to.
func (c *clock) tickStart() int64 { return c.opened + c.elapsed - c.elapsed%tick }

func (c *clock) tickOfDay() int { return int(c.tickStart() / tick % ticksADay) }

func (c *clock) tickIsEnding() bool { return c.elapsed%tick >= tick*4/5 }

func millis(t time.Time) int64 {
	return min(max(t.Unix(), 0), lastSecond)*1000 + int64(t.Nanosecond()/1e6)
}
