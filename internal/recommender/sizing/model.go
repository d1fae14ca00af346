package sizing

import (
	"math"
	"time"
)

const (
	// remembered is how many hours a model keeps: a whole week, and a day to spare.
	// Only hours with a sample count, which is why a gap or a hold costs no history.
	remembered = 8 * day
	day        = 24
	week       = 7 * day
)

// A Model learns the usage of one container of a workload, over all its pods. The
// zero value is ready, its size is fixed, and assignment makes an independent copy.
// It is not safe for concurrent use.
//
// Samples collect in the open hour. When a sample opens the next one, the hour is
// reduced to a few numbers. All hours weigh alike, however many samples they had,
// so neither the sampling rate nor the number of pods matters.
type Model struct {
	clock  clock
	cpu    cpuModel
	memory memoryModel
}

// Add learns from a sample. Times may repeat, and be slightly out of order.
func (m *Model) Add(s Sample) {
	hasCPU, hasMemory := s.measured()
	if !hasCPU && !hasMemory {
		return
	}
	before := m.clock
	turned := m.clock.advance(s.At)
	if m.clock.tickStart() != before.tickStart() {
		m.cpu.follower.closeTick(before)
		m.memory.closeTick()
	}
	if turned {
		m.memory.endLoop(m.clock.newest, before)
		m.cpu.closeHour(before)
		m.memory.closeHour()
	}
	if hasCPU {
		m.cpu.add(s.CPU)
	}
	if hasMemory {
		m.memory.add(s.Memory)
		m.memory.kill.use(s)
	}
}

// AddHeld is Add during a meltdown hold. The sample may raise the recommendation,
// but nothing is learned as low usage, and nothing decays. A resource that is not
// yet known stays so: a first recommendation from idle pods would shrink their requests.
func (m *Model) AddHeld(s Sample) {
	hasCPU, hasMemory := s.measured()
	if hasCPU && m.cpu.known() {
		m.cpu.addHeld(s.CPU)
	}
	if hasMemory && m.memory.known() {
		m.memory.addHeld(s.Memory)
		m.memory.kill.use(s)
	}
	if m.clock.started && (hasCPU || hasMemory) {
		m.clock.newest = max(m.clock.newest, millis(s.At))
	}
}

func (s Sample) measured() (cpu, memory bool) {
	return 0 <= s.CPU && s.CPU <= MostCPU, 0 <= s.Memory && s.Memory <= MostMemory
}

// AddOOM records an OOM kill. The memory target is at least needed at once, and so
// is the lower bound, so that the updater acts. Both stay for eight days from the
// kill, or from the last usage that came near, and then fade. No margin is added to needed.
func (m *Model) AddOOM(at time.Time, needed int64) {
	if needed > 0 {
		ago := (m.clock.newest - millis(at)) / hour
		m.memory.kill.record(millis(at), min(needed, MostMemory), remembered-int(min(max(ago, 0), remembered)))
	}
}

// EndCrashLoop withdraws what a crash loop has demanded, if that loop is over by now, and
// reports whether it did. Samples do that too, but pods that fit on no node give none.
func (m *Model) EndCrashLoop(now time.Time) bool { return m.memory.endLoop(millis(now), m.clock) }

// KeepKillsOf takes over what another model has learned from OOM kills, which usage does not show.
func (m *Model) KeepKillsOf(other *Model) { m.memory.kill = other.memory.kill }

// Needed returns the memory that OOM kills call for, or zero.
func (m *Model) Needed() int64 { return m.memory.kill.needed }

// Peak returns the most that was used, without a margin. Short spikes of CPU are left out.
func (m *Model) Peak() Resources {
	memory := max(m.memory.open.peak, highestPeak(m.memory.past.all()))
	return Resources{CPU: m.cpu.highest(), Memory: memoryPrecision.amount(memory)}
}

// Recommend returns the steady recommendation, before floors. It is for a pod to which a new
// request costs an eviction or a commit. It does not change the model.
func (m *Model) Recommend() (Recommendation, Known) { return m.recommend(m.cpu.recommend) }

// RecommendInPlace is Recommend for a pod that is resized in place. From the second day
// on, its CPU follows the load.
func (m *Model) RecommendInPlace() (Recommendation, Known) {
	return m.recommend(func() (lower, target, upper int64) { return m.cpu.recommendInPlace(m.clock) })
}

func (m *Model) recommend(cpu func() (lower, target, upper int64)) (r Recommendation, known Known) {
	known = Known{CPU: m.cpu.known(), Memory: m.memory.known()}
	if known.CPU {
		r.Lower.CPU, r.Target.CPU, r.Upper.CPU = cpu()
	}
	if known.Memory {
		r.Lower.Memory, r.Target.Memory, r.Upper.Memory = m.memory.recommend()
	}
	return r, known
}

// Last returns the time of the newest sample, or the zero time.
func (m *Model) Last() time.Time {
	if !m.clock.started {
		return time.Time{}
	}
	return time.UnixMilli(m.clock.newest).UTC()
}

// A band keeps a target still while what is wanted wavers. A new target is set
// headroom above what is wanted. It stays until it is too low, or until a new one
// would be lower by the factor slack.
type band struct{ headroom, slack float64 }

func (b band) settle(target, wanted int64) int64 {
	fresh := times(wanted, b.headroom)
	if wanted > target || times(fresh, b.slack) < target {
		return fresh
	}
	return target
}

// widen moves the bounds apart when there are few hours behind them, so that no pod
// is evicted on a guess. On the first day it starts from the floor at least: a
// container that is idle may merely not have been given work yet.
func widen(lower, upper, floor int64, hours int) (int64, int64) {
	if hours < day {
		upper = max(upper, floor)
	}
	const minute = 1.0 / 60
	h := float64(hours)
	return times(lower, h/(h+2)), times(upper, 1+day/max(h, minute))
}

func times(amount int64, factor float64) int64 { return int64(math.Ceil(float64(amount) * factor)) }

// history holds what is left of the closed hours, newest first.
type history[T comparable] struct {
	hours [remembered]T
	n     int
}

func (h *history[T]) push(newest T) {
	copy(h.hours[1:], h.hours[:])
	h.hours[0] = newest
	h.n = min(h.n+1, remembered)
}

func (h *history[T]) all() []T { return h.hours[:h.n] }
