package sizing

import "math"

// cpuOfVersion1 keeps every hour. That version had two percentiles of each, which stand in
// for their neighbours. The follower starts anew, so the target in place is the steady one for a day.
func (r *reader) cpuOfVersion1(c *cpuModel, number uint16) {
	// The target and the margin were worked out from the hours, by a method that is gone.
	r.upTo(4 * MostCPU)
	r.upTo(1_000_000)
	c.held = r.level(topCPU)
	c.follower.open.level, c.follower.lastHour[0] = r.level(topCPU), r.level(topCPU)
	c.past.n = r.hours()
	for i := range c.past.n {
		number -= uint16(r.upTo(math.MaxUint16))
		highLevel := r.level(topCPU)
		busyLevel := r.level(highLevel)
		c.past.hours[i] = cpuHour{number, [...]level{peak: highLevel, high: highLevel, busy: busyLevel, median: busyLevel}}
	}
	r.histogram(&c.open)
	// Only the last day's hours can have another a week before them.
	for i := min(c.past.n, day) - 1; i >= 0; i-- {
		c.steady.update(c.past.all()[i:])
	}
}

// memoryOfVersion1 keeps every peak, and the demand of OOM kills. That version did not
// say how long a peak lasted, but one in three hours running is sustained.
func (r *reader) memoryOfVersion1(m *memoryModel) {
	m.target, m.kill.needed, m.kill.hoursLeft = r.upTo(2*MostMemory), r.bytes(), r.hours()
	m.sampled, m.open.peak, m.past.n = r.flag(), r.level(topMemory), r.hours()
	hours := m.past.all()
	for i := range hours {
		if hours[i].peak = r.level(topMemory); i >= 2 {
			hours[i-2].sustained = min(hours[i-2].peak, hours[i-1].peak, hours[i].peak)
		}
	}
}
