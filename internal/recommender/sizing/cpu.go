package sizing

import "math"

const (
	// An hour is reduced to two levels: all but these shares of its samples are at
	// most that.
	aboveHigh = 0.1
	aboveBusy = 0.2

	// Between these shares of the hours have a high level above the usual one. An hour
	// counts half as much as another cpuHalfLife hours later.
	leastAboveUsual = 0.1
	mostAboveUsual  = 0.25
	cpuHalfLife     = 48

	// The cost of a level is its slack, plus overrunCost times the share of hours that
	// overran it, plus sizeCost times its logarithm. Without the last, a mostly idle
	// container, whose slack is near 1 anyway, could grow for nothing.
	overrunCost = 2
	sizeCost    = 0.2

	// A load that has fallen by less than this factor still lasts.
	lull = 1.4

	// The margin is cpuMargin, and grows by missGain percent for each percent of
	// samples that were near misses: above the target, but by less than nearMiss. A
	// spike far above the target is no reason for a margin that would not have covered it.
	cpuMargin = 1.04
	missGain  = 8
	nearMiss  = 1.33
	// missHours makes the share of near misses a moving average with a half-life of a day.
	missHours = 35
	// mostMisses bounds an hour's share, and so the margin.
	mostMisses = million / 6
	million    = 1_000_000

	// cpuSpare, in millicores, is for small containers, whose margin is below what is measured.
	cpuSpare = 1
	// cpuCeiling puts the upper bound above the targets that the highest hour has caused.
	cpuCeiling = 1.25
)

var cpuBand = band{headroom: 1.03, slack: 1}

// hourWeights has the weight of each past hour, newest first.
var hourWeights = func() (weights [remembered]float64) {
	for ago := range weights {
		weights[ago] = math.Exp2(-float64(ago) / cpuHalfLife)
	}
	return weights
}()

// A cpuModel wants the highest of three forecasts, with a margin that it learns from
// its own misses. The usual level is steady; the recent and the daily one only add
// to it, so a pod that keeps its request for days is still sized for the whole day.
type cpuModel struct {
	open   histogram
	past   history[cpuHour]
	held   level // the highest sample of a hold, until the hour closes
	target int64 // as it was when the last hour closed
	misses int64 // in millionths of the samples

	latest, before level // the peaks of the open tick and the one before
}

type cpuHour struct {
	number     uint16
	high, busy level
}

func (c *cpuModel) known() bool { return c.open.total > 0 || c.past.n > 0 }

func (c *cpuModel) add(usage int64) {
	l := cpuPrecision.level(usage)
	c.open.add(l)
	c.latest = max(c.latest, l)
}

func (c *cpuModel) closeTick() { c.latest, c.before = 0, c.latest }

func (c *cpuModel) addHeld(usage int64) { c.held = max(c.held, cpuPrecision.level(usage)) }

func (c *cpuModel) closeHour(now clock) {
	if c.open.total == 0 {
		return
	}
	c.misses += (c.nearMisses() - c.misses) / missHours
	_, c.target, _ = c.recommend(now)
	c.past.push(cpuHour{
		number: now.number(),
		high:   max(c.open.top(aboveHigh), c.held),
		busy:   max(c.open.top(aboveBusy), c.held),
	})
	c.open, c.held = histogram{}, 0
}

func (c *cpuModel) nearMisses() int64 {
	// Usage under the floor overruns no request.
	near := c.open.between(max(c.target, Floor.CPU), times(c.target, nearMiss))
	return min(million*near/c.open.total, mostMisses)
}

func (c *cpuModel) recommend(now clock) (lower, target, upper int64) {
	median, usual, highest := c.longRun()
	highest = max(highest, c.soFar(now, aboveHigh))
	forecast := cpuPrecision.amount(max(usual, c.recent(now), c.daily(now), c.held))
	margin := cpuMargin * float64(million+missGain*c.misses) / million
	target = cpuBand.settle(c.target, times(forecast, margin)+cpuSpare)
	lower, upper = widen(cpuPrecision.amount(median), max(times(cpuPrecision.amount(highest), cpuCeiling), target), Floor.CPU, c.past.n)
	return lower, target, upper
}

// longRun returns the median, the usual and the highest of the hours' high levels.
func (c *cpuModel) longRun() (median, usual, highest level) {
	if c.past.n == 0 {
		high := c.open.top(aboveHigh)
		return high, high, high
	}
	var high, busy distribution
	for ago, h := range c.past.all() {
		high.add(h.high, hourWeights[ago])
		busy.add(h.busy, hourWeights[ago])
	}
	return high.top(0.5), cheapest(&high, &busy), high.highest
}

// cheapest returns the level that would have served best as the request of all past
// hours. A fixed percentile would stop just short of a common load, or leap to a rare one.
func cheapest(high, busy *distribution) level {
	best, least := high.top(mostAboveUsual), math.Inf(1)
	// Any level under the floor costs what the floor does.
	first := max(best, cpuPrecision.level(Floor.CPU))
	// Weighted sums: the hours that overrun l, those that use all of it, and the usage of the others.
	overran, full, used := high.total, busy.total, 0.0
	for l := range high.top(leastAboveUsual) + 1 {
		request := float64(cpuPrecision.amount(l))
		overran -= high.weights[l]
		full -= busy.weights[l]
		used += busy.weights[l] * request
		if l < first || l > first && high.weights[l] == 0 {
			continue
		}
		slack := 1 - (used/request+full)/busy.total
		cost := slack + overrunCost*overran/high.total + sizeCost*math.Log(request)
		if l > first && cost < least {
			best = l
		}
		least = min(least, cost)
	}
	return best
}

// recent returns the busy level of about the last hour, for as long as that load
// lasts. It meets a rise within minutes, and does not chase a burst that is over.
func (c *cpuModel) recent(now clock) level {
	busy := c.soFar(now, aboveBusy)
	if now.share() < 1-aboveBusy {
		busy = max(busy, c.past.hours[0].busy)
	}
	if load := max(c.latest, c.before); times(cpuPrecision.amount(load), lull) < cpuPrecision.amount(busy) {
		return load
	}
	return busy
}

// soFar returns a level of the open hour, as if the rest of it were to be idle. Else
// its first sample would decide alone.
func (c *cpuModel) soFar(now clock, above float64) level {
	if now.share() <= above {
		return 0
	}
	return c.open.top(above / now.share())
}

// daily returns the busy level that this time of day reached on both days before. It
// looks half an hour ahead.
func (c *cpuModel) daily(now clock) (busy level) {
	twice := func(number uint16) level { return min(c.busyAt(number-day), c.busyAt(number-2*day)) }
	if now.share() < 1-aboveBusy {
		busy = twice(now.number())
	}
	if now.share() >= 0.5 {
		busy = max(busy, twice(now.number()+1))
	}
	return busy
}

func (c *cpuModel) busyAt(number uint16) level {
	for _, h := range c.past.hours[:min(c.past.n, 2*day)] {
		if h.number == number {
			return h.busy
		}
	}
	return 0
}

// A distribution weighs the levels of past hours.
type distribution struct {
	weights [topCPU + 1]float64
	total   float64
	highest level
}

func (d *distribution) add(l level, weight float64) {
	d.weights[l] += weight
	d.total += weight
	d.highest = max(d.highest, l)
}

// top returns the lowest level that has at most the given share of the weight above it.
func (d *distribution) top(share float64) level {
	l := d.highest
	for reached := d.weights[l]; reached <= share*d.total; reached += d.weights[l] {
		l--
	}
	return l
}

// A histogram counts the CPU samples of an hour.
type histogram struct {
	counts  [topCPU + 1]uint32
	total   int64
	highest level
}

func (h *histogram) add(l level) {
	if h.counts[l] < math.MaxUint32 {
		h.counts[l]++
		h.total++
		h.highest = max(h.highest, l)
	}
}

// top returns the lowest level that has at most the given share of the samples above it.
func (h *histogram) top(share float64) level {
	allowed := int64(share * float64(h.total))
	for l := h.highest; l > 0; l-- {
		if allowed -= int64(h.counts[l]); allowed < 0 {
			return l
		}
	}
	return 0
}

// between counts the samples above low and at most high.
func (h *histogram) between(low, high int64) (n int64) {
	for l := h.highest; cpuPrecision.amount(l) > low; l-- {
		if cpuPrecision.amount(l) <= high {
			n += int64(h.counts[l])
		}
	}
	return n
}
