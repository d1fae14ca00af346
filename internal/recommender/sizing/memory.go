package sizing

import (
	"slices"
	"sort"
)

const (
	memoryMargin = 1.11

	// A peak counts in full for a day. From then on it counts for at most otherDayFactor
	// times the highest peak of another day, and medianFactor times the median hour's.
	// Else one accident would be paid for all week. What came on three days is no
	// accident, and always counts in full.
	otherDayFactor = 1.5
	medianFactor   = 20
	// leastMedian keeps the second limit from being nothing for a container that is mostly idle.
	leastMedian = 16 << 20

	// killFade is what is left of an OOM kill's demand after each hour once it has begun to fade:
	// 91% after a day.
	killFade = 255.0 / 256
)

var memoryBand = band{headroom: 1.02, slack: 1.03}

// A memoryModel wants the peak of the last eight days, with a margin. It has no use
// for percentiles or the time of day: one sample above a limit is a kill.
type memoryModel struct {
	open    level // the peak of the open hour
	sampled bool  // whether the open hour has one
	past    history[level]
	target  int64 // as it was when the last hour closed, without the kill
	kill    kill
}

func (m *memoryModel) known() bool { return m.sampled || m.past.n > 0 || m.kill.needed > 0 }

func (m *memoryModel) add(usage int64) {
	m.open, m.sampled = max(m.open, memoryPrecision.level(usage)), true
}

func (m *memoryModel) addHeld(usage int64) {
	if memoryPrecision.level(usage) > m.lastDay() {
		m.add(usage)
	}
}

func (m *memoryModel) closeHour() {
	if !m.sampled {
		return
	}
	_, covered, _ := m.peaks()
	m.target = m.settle(covered)
	m.past.push(m.open)
	m.open, m.sampled = 0, false
	m.kill.age()
}

func (m *memoryModel) recommend() (lower, target, upper int64) {
	recurring, covered, highest := m.peaks()
	target = max(m.settle(covered), m.kill.needed)
	lower, upper = widen(recurring, max(times(highest, memoryMargin), target), Floor.Memory, m.past.n)
	return max(lower, m.kill.needed), target, upper
}

func (m *memoryModel) settle(covered int64) int64 {
	return memoryBand.settle(m.target, times(covered, memoryMargin))
}

// peaks returns, in rising order, the peak that is sure to come again, the one that
// the target covers, and the highest.
func (m *memoryModel) peaks() (recurring, covered, highest int64) {
	var buffer [1 + remembered]level
	hours := append(append(buffer[:0], m.open), m.past.all()...)
	highest, second, third := takeDay(hours), takeDay(hours), takeDay(hours)
	median := m.median()

	covered = min(highest, times(second, otherDayFactor), medianFactor*max(median, leastMedian))
	covered = max(covered, third, memoryPrecision.amount(m.lastDay()))
	return min(max(median, second), covered), covered, highest
}

// median returns the peak of the median closed hour. Sorting them would take most of
// a backtest's time.
func (m *memoryModel) median() int64 {
	return memoryPrecision.amount(level(sort.Search(int(topMemory), func(l int) bool {
		above := 0
		for _, peak := range m.past.all() {
			if int(peak) > l {
				above++
			}
		}
		return 2*above < max(m.past.n, 1)
	})))
}

// takeDay returns the highest peak, and clears all hours less than a day from it.
func takeDay(hours []level) int64 {
	peak := slices.Max(hours)
	when := slices.Index(hours, peak)
	clear(hours[max(when-day+1, 0):min(when+day, len(hours))])
	return memoryPrecision.amount(peak)
}

func (m *memoryModel) lastDay() level { return max(m.open, slices.Max(m.past.hours[:day])) }

// A kill is what OOM kills have shown to be needed. It is kept apart from usage, so
// that it gets no margin and is never taken for an accident.
type kill struct {
	needed    int64
	hoursLeft int // until it starts to fade
}

func (k *kill) record(needed int64, hoursLeft int) {
	k.needed, k.hoursLeft = max(k.needed, needed), max(k.hoursLeft, hoursLeft)
}

func (k *kill) age() {
	if k.hoursLeft > 0 {
		k.hoursLeft--
	} else {
		k.needed = int64(float64(k.needed) * killFade)
	}
}
