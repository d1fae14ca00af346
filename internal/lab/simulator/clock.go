package simulator

import (
	"math"
	"time"
)

// epoch is the start of every simulation. Its own times are durations since then.
var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// never is later than any time.
const never = time.Duration(math.MaxInt64 / 2)

// clock is a fake clock that jumps from one timer to the next. Timers that are due
// at the same time fire in the order in which they were set.
type clock struct {
	now    time.Duration
	serial uint64
	queue  []timer // a binary heap; container/heap would allocate for each timer
}

type timer struct {
	at     time.Duration
	serial uint64
	fire   func()
}

func (t timer) before(o timer) bool { return t.at < o.at || t.at == o.at && t.serial < o.serial }

func (c *clock) time() time.Time { return epoch.Add(c.now) }

func (c *clock) after(d time.Duration, fire func()) {
	c.serial++
	c.queue = append(c.queue, timer{c.now + max(d, 0), c.serial, fire})
	for i := len(c.queue) - 1; i > 0 && c.queue[i].before(c.queue[(i-1)/2]); i = (i - 1) / 2 {
		c.queue[i], c.queue[(i-1)/2] = c.queue[(i-1)/2], c.queue[i]
	}
}

// step fires the next timer, unless that is after limit. It then moves to limit.
func (c *clock) step(limit time.Duration) bool {
	if len(c.queue) == 0 || c.queue[0].at > limit {
		c.now = max(c.now, limit)
		return false
	}
	next := c.pop()
	c.now = next.at
	next.fire()
	return true
}

func (c *clock) pop() timer {
	first, last := c.queue[0], len(c.queue)-1
	c.queue[0] = c.queue[last]
	c.queue = c.queue[:last]
	for i := 0; 2*i+1 < last; {
		child := 2*i + 1
		if child+1 < last && c.queue[child+1].before(c.queue[child]) {
			child++
		}
		if !c.queue[child].before(c.queue[i]) {
			break
		}
		c.queue[i], c.queue[child], i = c.queue[child], c.queue[i], child
	}
	return first
}

// process is something that can be stopped, which cancels its timers.
type process struct {
	*clock
	stopped bool
}

func (p *process) after(d time.Duration, fire func()) {
	p.clock.after(d, func() {
		if !p.stopped {
			fire()
		}
	})
}

// every calls fire after first, and then once in each period.
func (p *process) every(first, period time.Duration, fire func()) {
	var tick func()
	tick = func() {
		if !p.stopped {
			fire()
			p.clock.after(period, tick)
		}
	}
	p.clock.after(first, tick)
}
