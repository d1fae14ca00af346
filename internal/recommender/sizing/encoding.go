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
// The precisions and the order of the fields are part of a version.
const version = 1

var errDamaged = errors.New("the model's state is damaged")

// MarshalBinary returns the model's whole state, in about 1.5 KB. It never fails.
func (m *Model) MarshalBinary() ([]byte, error) {
	b := append(make([]byte, 0, 2048), version)
	put := func(values ...int64) {
		for _, v := range values {
			b = binary.AppendUvarint(b, uint64(v))
		}
	}

	c := m.clock
	put(bit(c.started), c.opened, c.elapsed, c.newest, bit(c.behind), c.behindSince)

	put(m.cpu.target, m.cpu.misses, int64(m.cpu.held), int64(m.cpu.latest), int64(m.cpu.before), int64(m.cpu.past.n))
	number := c.number()
	for _, h := range m.cpu.past.all() {
		put(int64(number-h.number), int64(h.high), int64(h.busy))
		number = h.number
	}
	for l, count := range m.cpu.open.counts[:m.cpu.open.highest+1] {
		if count > 0 {
			put(int64(count), int64(l))
		}
	}
	put(0)

	put(m.memory.target, m.memory.kill.needed, int64(m.memory.kill.hoursLeft))
	put(bit(m.memory.sampled), int64(m.memory.open), int64(m.memory.past.n))
	for _, peak := range m.memory.past.all() {
		put(int64(peak))
	}
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), nil
}

// UnmarshalBinary restores what MarshalBinary returned. On an error the model is unchanged.
func (m *Model) UnmarshalBinary(data []byte) error {
	end := len(data) - crc32.Size
	if end < 1 || crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]) {
		return fmt.Errorf("%w: its checksum is wrong", errDamaged)
	}
	if data[0] != version {
		return fmt.Errorf("the model's state has version %d, and this release reads only version %d", data[0], version)
	}
	r := reader{rest: data[1:end]}
	read := Model{clock: r.clock()}
	r.cpu(&read.cpu, read.clock.number())
	r.memory(&read.memory)
	if r.failed || len(r.rest) > 0 {
		return fmt.Errorf("%w: it does not have the layout of version %d", errDamaged, version)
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

func (r *reader) level(top level) level { return level(r.upTo(int64(top))) }

func (r *reader) clock() clock {
	return clock{started: r.flag(), opened: r.time(), elapsed: r.upTo(hour - 1), newest: r.time(), behind: r.flag(), behindSince: r.time()}
}

func (r *reader) cpu(c *cpuModel, number uint16) {
	c.target, c.misses = r.upTo(4*MostCPU), r.upTo(mostMisses)
	c.held, c.latest, c.before, c.past.n = r.level(topCPU), r.level(topCPU), r.level(topCPU), int(r.upTo(remembered))
	for i := range c.past.n {
		number -= uint16(r.upTo(math.MaxUint16))
		c.past.hours[i] = cpuHour{number: number, high: r.level(topCPU), busy: r.level(topCPU)}
	}
	for count := r.upTo(math.MaxUint32); count > 0; count = r.upTo(math.MaxUint32) {
		l := r.level(topCPU)
		r.failed = r.failed || c.open.counts[l] > 0
		c.open.counts[l] = uint32(count)
		c.open.total += count
		c.open.highest = max(c.open.highest, l)
	}
}

func (r *reader) memory(m *memoryModel) {
	m.target, m.kill.needed, m.kill.hoursLeft = r.upTo(2*MostMemory), r.upTo(MostMemory), int(r.upTo(remembered))
	m.sampled, m.open, m.past.n = r.flag(), r.level(topMemory), int(r.upTo(remembered))
	for i := range m.past.n {
		m.past.hours[i] = r.level(topMemory)
	}
}
