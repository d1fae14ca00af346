package sizing

const (
	// killFade is what is left of an OOM kill's demand after each hour once it has begun to fade:
	// 91% after a day.
	killFade = 255.0 / 256
	// Usage of this share of the demand shows that the demand is right: a container is given a
	// fifth more than it was killed at.
	confirmingShare = 0.75

	// A crash loop is a series of kills that has raised the demand by loopGrowth. Unless usage
	// confirms that demand, it is withdrawn once there has been no kill for loopOver hours.
	loopGrowth = 3
	loopOver   = 6
	// A loop that comes back within eight days may be due to the withdrawal, as with a peak at
	// start-up that no sample shows. Its demand stays, unless it has grown by this factor.
	repeatedLoopGrowth = 10
)

// A kill is what OOM kills have shown to be needed. It is kept apart from usage, so
// that it gets no margin and is never taken for an accident.
type kill struct {
	needed    int64
	hoursLeft int // until it starts to fade
	series    series
	withdrawn int64 // when a demand last was, or zero
}

// A series is of kills that are less than a day apart. The zero value is none.
type series struct {
	before, first int64 // the demand before the first kill, and of that kill
	last          int64 // the time of the last kill
	hours         int   // how many have closed since the first
	survived      int64 // the most memory since the last, in a container that got the raise
}

func (k *kill) record(at, needed int64, hoursLeft int) {
	if k.series.first == 0 || at-k.series.last > day*hour {
		k.series = series{before: k.needed, first: needed}
	}
	k.series.last, k.series.survived = max(k.series.last, at), 0
	k.needed, k.hoursLeft = max(k.needed, needed), max(k.hoursLeft, hoursLeft)
}

func (k *kill) confirmedBy(usage int64) bool { return usage >= times(k.needed, confirmingShare) }

// use keeps a demand for as long as the usage that caused it comes back, however briefly.
func (k *kill) use(s Sample) {
	if k.series.first > 0 && !s.Unraised {
		k.series.survived = max(k.series.survived, s.Memory)
	}
	if k.hoursLeft > 0 && k.confirmedBy(s.Memory) {
		k.hoursLeft = remembered
	}
}

func (k *kill) closeHour() {
	if k.series.first > 0 {
		k.series.hours = min(k.series.hours+1, remembered)
	}
	if k.hoursLeft > 0 {
		k.hoursLeft--
	} else {
		k.needed = int64(float64(k.needed) * killFade)
	}
}

// endLoop withdraws the demand of a crash loop that is over, and returns its series.
func (k *kill) endLoop(now int64) (loop series, ended bool) {
	loop, growth := k.series, int64(loopGrowth)
	if k.withdrawn > 0 && now-k.withdrawn < remembered*hour {
		growth = repeatedLoopGrowth
	}
	quiet := now - loop.last
	if ended = loop.first > 0 && quiet >= loopOver*hour && k.needed > max(growth*loop.first, loop.before) && !k.confirmedBy(loop.survived); ended {
		k.needed, k.withdrawn = loop.before, now
	}
	if ended || quiet > day*hour {
		k.series = series{}
	}
	return loop, ended
}
