package sizing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
)

// A stored model is this byte, unsigned varints in the order of MarshalBinary, and
// the big-endian CRC-32 of all that. Every later release must read every version.
// The precisions and the order of the fields are part of a version, and so are the
// follower's candidates.
const version = 2

// mostRequest bounds the request of a candidate.
const mostRequest = 4 * MostCPU

var errDamaged = errors.New("the model's state is damaged")

// MarshalBinary returns the model's whole state, in about 3.5 KB. It never fails.
func (m *Model) MarshalBinary() ([]byte, error) {
	w := append(make(writer, 0, 4096), version)
	c := m.clock
	w.put(bit(c.started), c.opened, c.elapsed, c.newest, bit(c.behind), c.behindSince)
	w.cpu(&m.cpu, c.number())
	w.follower(&m.cpu.follower)
	w.memory(&m.memory)
	return binary.BigEndian.AppendUint32(w, crc32.ChecksumIEEE(w)), nil
}

// UnmarshalBinary restores what MarshalBinary returned, in this or an earlier release. On an
// error the model is unchanged.
func (m *Model) UnmarshalBinary(data []byte) error {
	end := len(data) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return fmt.Errorf("%w: its checksum is wrong", errDamaged)
	}
	r := reader{rest: data[1:end]}
	read := Model{clock: r.clock()}
	switch data[0] {
	case 1:
		r.cpuOfVersion1(&read.cpu, read.clock.number())
		r.memoryOfVersion1(&read.memory)
	case version:
		r.cpu(&read.cpu, read.clock.number())
		r.follower(&read.cpu.follower)
		r.memory(&read.memory)
	default:
		return fmt.Errorf("the model's state has version %d, and this release reads only 1 to %d", data[0], version)
	}
	if r.failed || len(r.rest) > 0 {
		return fmt.Errorf("%w: it does not have the layout of version %d", errDamaged, data[0])
	}
	*m = read
	return nil
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

type writer []byte

func (w *writer) put(values ...int64) {
	for _, v := range values {
		*w = binary.AppendUvarint(*w, uint64(v))
	}
}

func (w *writer) levels(levels ...level) {
	for _, l := range levels {
		w.put(int64(l))
	}
}

// falling writes each level as its distance from the one before, which is shorter.
func (w *writer) falling(from level, levels ...level) {
	for _, l := range levels {
		w.levels(from - l)
		from = l
	}
}

func (w *writer) cpu(c *cpuModel, number uint16) {
	w.levels(c.held, c.steady.level, c.steady.weekly)
	w.put(int64(c.steady.weeklyHoursLeft), int64(c.past.n))
	for _, h := range c.past.all() {
		w.put(int64(number - h.number))
		w.falling(topCPU, h.levels[:]...)
		number = h.number
	}
	for l, count := range c.open.counts[:c.open.highest+1] {
		if count > 0 {
			w.put(int64(count), int64(l))
		}
	}
	w.put(0)
}

func (w *writer) follower(f *follower) {
	w.put(bit(f.open.sampled), int64(f.open.level), int64(f.ticks), int64(f.chosen))
	w.levels(f.lastHour[:]...)
	w.levels(f.yesterday[:]...)
	for _, c := range f.candidates {
		w.put(int64(c.request), int64(math.Float32bits(c.requested)), int64(math.Float32bits(c.used)), int64(math.Float32bits(c.penalty)))
	}
}

func (w *writer) memory(m *memoryModel) {
	k, s := m.kill, m.kill.series
	w.put(m.target, k.needed, int64(k.hoursLeft), k.withdrawn, s.before, s.first, s.last, int64(s.hours), s.survived)
	w.put(bit(m.tick.sampled), int64(m.tick.level))
	w.levels(m.lastTicks[:]...)
	w.put(bit(m.sampled), int64(m.past.n))
	w.falling(topMemory, m.open.peak, m.open.sustained)
	for _, h := range m.past.all() {
		w.falling(topMemory, h.peak, h.sustained)
	}
}

// A reader gives zeros from its first failure on.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) upTo(limit int64) int64 {
	v, n := binary.Uvarint(r.rest)
	if r.failed || n <= 0 || v > uint64(limit) {
		r.failed = true
		return 0
	}
	r.rest = r.rest[n:]
	return int64(v)
}

func (r *reader) flag() bool { return r.upTo(1) == 1 }

func (r *reader) time() int64 { return r.upTo(lastSecond*1000 + 999) }

func (r *reader) hours() int { return int(r.upTo(remembered)) }

func (r *reader) bytes() int64 { return r.upTo(MostMemory) }

func (r *reader) level(top level) level { return level(r.upTo(int64(top))) }

func (r *reader) levels(top level, levels []level) {
	for i := range levels {
		levels[i] = r.level(top)
	}
}

func (r *reader) below(from level) level { return from - r.level(from) }

// average relies on the bits of positive numbers being ordered as the numbers are.
func (r *reader) average() float32 {
	return math.Float32frombits(uint32(r.upTo(int64(math.Float32bits(2 * mostRequest)))))
}

func (r *reader) tickPeak(top level) tickPeak {
	return tickPeak{sampled: r.flag(), level: r.level(top)}
}

func (r *reader) clock() clock {
	return clock{started: r.flag(), opened: r.time(), elapsed: r.upTo(hour - 1), newest: r.time(), behind: r.flag(), behindSince: r.time()}
}

func (r *reader) cpu(c *cpuModel, number uint16) {
	c.held = r.level(topCPU)
	c.steady = steady{level: r.level(topCPU), weekly: r.level(topCPU), weeklyHoursLeft: r.hours()}
	c.past.n = r.hours()
	for i := range c.past.n {
		number -= uint16(r.upTo(math.MaxUint16))
		h, l := &c.past.hours[i], topCPU
		h.number = number
		for p := range h.levels {
			l = r.below(l)
			h.levels[p] = l
		}
	}
	r.histogram(&c.open)
}

func (r *reader) histogram(h *histogram) {
	// Version 1 counted to MaxUint32.
	for count := r.upTo(math.MaxUint32); count > 0; count = r.upTo(math.MaxUint32) {
		l := r.level(topCPU)
		r.failed = r.failed || h.counts[l] > 0
		h.counts[l] = uint16(min(count, math.MaxUint16))
		h.total += int64(h.counts[l])
		h.highest = max(h.highest, l)
	}
}

func (r *reader) follower(f *follower) {
	f.open, f.ticks, f.chosen = r.tickPeak(topCPU), int(r.upTo(judgedTicks)), int(r.upTo(int64(len(f.candidates)-1)))
	r.levels(topCPU, f.lastHour[:])
	r.levels(topCPU, f.yesterday[:])
	for i := range f.candidates {
		f.candidates[i] = candidate{request: int32(r.upTo(mostRequest)), requested: r.average(), used: r.average(), penalty: r.average()}
	}
}

func (r *reader) memory(m *memoryModel) {
	m.target = r.upTo(2 * MostMemory)
	m.kill = kill{
		needed: r.bytes(), hoursLeft: r.hours(), withdrawn: r.time(),
		series: series{before: r.bytes(), first: r.bytes(), last: r.time(), hours: r.hours(), survived: r.bytes()},
	}
	m.tick = r.tickPeak(topMemory)
	r.levels(topMemory, m.lastTicks[:])
	m.sampled, m.past.n, m.open = r.flag(), r.hours(), r.memoryHour()
	for i := range m.past.n {
		m.past.hours[i] = r.memoryHour()
	}
}

func (r *reader) memoryHour() memoryHour {
	peak := r.below(topMemory)
	return memoryHour{peak, r.below(peak)}
}
