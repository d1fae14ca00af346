package simulator

import (
	"slices"
	"time"
)

// period is the time from its start up to, but without, its end.
type period struct{ start, end time.Duration }

// periods are the times at which something is true, in order and apart.
type periods []period

// now reports whether the last period is still open.
func (ps periods) now() bool { return len(ps) > 0 && ps[len(ps)-1].end == never }

// set records the value from now on.
func (ps *periods) set(value bool, now time.Duration) {
	last := len(*ps) - 1
	switch {
	case value == ps.now():
	case value && last >= 0 && (*ps)[last].end == now:
		(*ps)[last].end = never
	case value:
		*ps = append(*ps, period{now, never})
	case (*ps)[last].start == now:
		*ps = (*ps)[:last]
	default:
		(*ps)[last].end = now
	}
}

func (ps periods) not() periods {
	var gaps periods
	var from time.Duration
	for _, p := range ps {
		if p.start > from {
			gaps = append(gaps, period{from, p.start})
		}
		from = p.end
	}
	if from < never {
		gaps = append(gaps, period{from, never})
	}
	return gaps
}

func (ps periods) and(others ...periods) periods {
	for _, other := range others {
		var both periods
		for _, a := range ps {
			for _, b := range other {
				if p := (period{max(a.start, b.start), min(a.end, b.end)}); p.start < p.end {
					both = append(both, p)
				}
			}
		}
		ps = both
	}
	return ps
}

func (ps periods) or(other periods) periods { return ps.not().and(other.not()).not() }

// around returns the period that has t.
func (ps periods) around(t time.Duration) (period, bool) {
	for _, p := range ps {
		if p.start <= t && t < p.end {
			return p, true
		}
	}
	return period{}, false
}

func (ps periods) at(t time.Duration) bool { return ps.throughout(t, t) }

func (ps periods) throughout(from, to time.Duration) bool {
	p, ok := ps.around(max(from, 0))
	return ok && to < p.end
}

func (ps periods) sometime(from, to time.Duration) bool {
	return slices.ContainsFunc(ps, func(p period) bool { return p.start <= to && from < p.end })
}

// first returns the first moment, from t on, that ps has, or never.
func (ps periods) first(t time.Duration) time.Duration {
	for _, p := range ps {
		if t < p.end {
			return max(t, p.start)
		}
	}
	return never
}

// extend adds a period that begins no sooner than the last one.
func (ps *periods) extend(start, end time.Duration) {
	if last := len(*ps) - 1; last >= 0 && start <= (*ps)[last].end {
		(*ps)[last].end = end
		return
	}
	*ps = append(*ps, period{start, end})
}

// splitAt ends a period and begins the next at each of the times, which are in order.
func (ps periods) splitAt(times []time.Duration) periods {
	var pieces periods
	var from time.Duration
	for _, t := range times {
		pieces, from = append(pieces, period{from, t}), t
	}
	return ps.and(append(pieces, period{from, never}))
}
