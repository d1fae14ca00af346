package sizing

import (
	"slices"
	"sort"
)

const (
	memoryMargin = 1.11
	// memorySpare is for small containers, to which a few buffers are more than any margin.
	memorySpare = 32 << 20

	// A peak counts in full for a day. From then on it counts for at most otherDayFactor
	// times the highest peak of another day, and medianFactor times the median hour's.
	// Else one accident would be paid for all week. What came on three days is no
	// accident, and always counts in full.
	otherDayFactor = 1.5
	medianFactor   = 20
	// leastMedian keeps the second limit from being nothing for a container that is mostly idle.
	leastMedian = 16 << 20
	// Nor is it an accident if it lasts for this many ticks. It may be a weekly job.
	sustainedTicks = 10
)

var memoryBand = band{headroom: 1.02, slack: 1.03}

// A memoryModel wants the peak of the last eight days, with a margin. It has no use
// for percentiles or the time of day: one sample above a limit is a kill.
type memoryModel struct {
	open    memoryHour
	sampled bool // whether the open hour has a sample
	past    history[memoryHour]
	target  int64 // as it was when the last hour closed, without the kill
	kill    kill

	tick      tickPeak
	lastTicks [sustainedTicks - 1]level // the peaks of the closed ticks, newest first
}

type memoryHour struct{ peak, sustained level }

func (m *memoryModel) known() bool { return m.sampled || m.past.n > 0 || m.kill.needed > 0 }

func (m *memoryModel) add(usage int64) {
	l := memoryPrecision.level(usage)
	m.open.peak, m.sampled = max(m.open.peak, l), true
	m.open.sustained = max(m.open.sustained, min(l, slices.Min(m.lastTicks[:])))
	m.tick.add(l)
}

func (m *memoryModel) addHeld(usage int64) {
	if l := memoryPrecision.level(usage); l > m.lastDay() {
		m.open.peak, m.sampled = l, true
	}
}

func (m *memoryModel) closeTick() {
	if m.tick.sampled {
		copy(m.lastTicks[1:], m.lastTicks[:])
		m.lastTicks[0], m.tick = m.tick.level, tickPeak{}
	}
}

func (m *memoryModel) closeHour() {
	if !m.sampled {
		return
	}
	m.target = memoryBand.settle(m.target, m.peaks().wanted())
	m.past.push(m.open)
	m.open, m.sampled = memoryHour{}, false
	m.kill.closeHour()
}

// endLoop forgets a crash loop that is over, and with it the usage in its hours: a leak fills
// whatever it is given. It reports whether there was one.
func (m *memoryModel) endLoop(now int64, c clock) bool {
	loop, ended := m.kill.endLoop(now)
	if !ended {
		return false
	}
	// The hour before the first kill has the climb to it.
	during := m.past.all()[:min(loop.hours+1, m.past.n)]
	normal := memoryPrecision.level(loop.first)
	if earlier := m.past.all()[len(during):]; len(earlier) > 0 {
		normal = highestPeak(earlier)
	}
	if m.sampled && c.opened > loop.last+hour {
		normal = max(normal, m.open.peak)
	}
	limit := func(h *memoryHour) { h.peak, h.sustained = min(h.peak, normal), min(h.sustained, normal) }
	for i := range during {
		limit(&during[i])
	}
	limit(&m.open)
	m.tick, m.lastTicks = tickPeak{}, [len(m.lastTicks)]level{}
	return true
}

func (m *memoryModel) recommend() (lower, target, upper int64) {
	p := m.peaks()
	target = max(memoryBand.settle(m.target, p.wanted()), m.kill.needed)
	lower, upper = widen(p.recurring, max(times(p.highest, memoryMargin), target), Floor.Memory, m.past.n)
	return max(lower, m.kill.needed), target, upper
}

// peaks are, in rising order, the one that is sure to come again, the one that the target
// covers, and the highest.
type peaks struct{ recurring, covered, highest int64 }

func (p peaks) wanted() int64 { return times(p.covered, memoryMargin) + memorySpare }

func (m *memoryModel) peaks() peaks {
	var buffer [1 + remembered]level
	hours, sustained := append(buffer[:0], m.open.peak), m.open.sustained
	for _, h := range m.past.all() {
		hours, sustained = append(hours, h.peak), max(sustained, h.sustained)
	}
	median := medianOf(hours[1:])
	highest, second, third := takeDay(hours), takeDay(hours), takeDay(hours)

	covered := min(highest, times(second, otherDayFactor), medianFactor*max(median, leastMedian))
	covered = max(covered, third, memoryPrecision.amount(max(m.lastDay(), sustained)))
	return peaks{min(max(median, second), covered), covered, highest}
}

// medianOf does not sort, which would take most of a backtest's time.
func medianOf(hours []level) int64 {
	return memoryPrecision.amount(level(sort.Search(int(topMemory), func(l int) bool {
		higher := 0
		for _, peak := range hours {
			if int(peak) > l {
				higher++
			}
		}
		return 2*higher < max(len(hours), 1)
	})))
}

// takeDay returns the highest peak, and clears all hours less than a day from it.
func takeDay(hours []level) int64 {
	peak := slices.Max(hours)
	when := slices.Index(hours, peak)
	clear(hours[max(when-day+1, 0):min(when+day, len(hours))])
	return memoryPrecision.amount(peak)
}

func (m *memoryModel) lastDay() level { return max(m.open.peak, highestPeak(m.past.hours[:day])) }

func highestPeak(hours []memoryHour) (highest level) {
	for _, h := range hours {
		highest = max(highest, h.peak)
	}
	return highest
}
