package sizing

const (
	// cpuCeiling puts the upper bound above the targets that the highest hour has caused.
	cpuCeiling = 1.25
	// inPlaceBounds is how far the bounds are from a target that follows the load. The
	// updater leaves a pod that is within them alone for its first 12 hours.
	inPlaceBounds = 1.08
)

// An hour of CPU is reduced to these percentiles.
const (
	peak   = iota // the 97th
	high          // the 90th
	busy          // the 80th
	median        // the 50th
	percentileCount
)

var (
	// above is the share of an hour's samples that may be above each percentile.
	above = [percentileCount]float64{peak: 0.03, high: 0.1, busy: 0.2, median: 0.5}
	// around is the share of them for which it stands.
	around = [percentileCount]float64{peak: 0.07, high: 0.08, busy: 0.2, median: 0.65}
)

// A cpuModel has a steady target, which moves only when an hour closes, and one that
// follows the load. Both learn all the time, so a VPA can change its mode.
type cpuModel struct {
	open histogram
	past history[cpuHour]
	held level // the highest sample of a hold, until the hour closes

	steady   steady
	follower follower
}

type cpuHour struct {
	number uint16
	levels [percentileCount]level
}

func (c *cpuModel) known() bool { return c.open.total > 0 || c.past.n > 0 }

func (c *cpuModel) add(usage int64) {
	l := cpuPrecision.level(usage)
	c.open.add(l)
	c.follower.open.add(l)
}

func (c *cpuModel) addHeld(usage int64) { c.held = max(c.held, cpuPrecision.level(usage)) }

func (c *cpuModel) closeHour(now clock) {
	if c.open.total == 0 {
		return
	}
	closed := cpuHour{number: now.number()}
	for p, share := range above {
		closed.levels[p] = c.open.top(share)
	}
	closed.levels[peak], closed.levels[high] = max(closed.levels[peak], c.held), max(closed.levels[high], c.held)
	c.past.push(closed)
	c.open, c.held = histogram{}, 0
	c.steady.update(c.past.all())
}

// usual returns the usage that the steady target covers.
func (c *cpuModel) usual() level {
	if c.past.n == 0 {
		return c.open.top(above[high])
	}
	return c.steady.level
}

func (c *cpuModel) recommend() (lower, target, upper int64) {
	target = steadyTarget(max(c.usual(), c.held))
	lower = min(cpuPrecision.amount(usualHigh(c.past.all())), target)
	lower, upper = widen(lower, max(times(c.highest(), cpuCeiling), target), Floor.CPU, c.past.n)
	return lower, target, upper
}

// highest returns the highest high level of any hour.
func (c *cpuModel) highest() int64 {
	highest := c.usual()
	for _, h := range c.past.all() {
		highest = max(highest, h.levels[high])
	}
	return cpuPrecision.amount(highest)
}

func (c *cpuModel) recommendInPlace(now clock) (lower, target, upper int64) {
	if c.follower.ticks < ticksADay {
		return c.recommend()
	}
	if target = c.follower.target(now); target <= Floor.CPU {
		// The containers of a pod share the floor, so less than all of it may do.
		target = min(target, steadyTarget(c.usual()))
	}
	target = max(target, steadyTarget(c.held))
	return times(target, 1/inPlaceBounds), target, times(target, inPlaceBounds)
}
