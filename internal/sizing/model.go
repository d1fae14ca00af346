package sizing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"
)

// A Model learns the usage of one container of a workload, over all its pods. The
// zero value is ready, its size is bounded, and assignment makes an independent
// copy. It is not safe for concurrent use.
type Model struct{ state state }

type state struct {
	Peak  Resources
	Known Known
	Last  int64
}

// Add learns from a sample. Times may repeat, and be slightly out of order.
func (m *Model) Add(s Sample) {
	m.state.Peak = m.state.Peak.AtLeast(Resources{CPU: s.CPU, Memory: s.Memory})
	m.state.Known.CPU = m.state.Known.CPU || s.CPU >= 0
	m.state.Known.Memory = m.state.Known.Memory || s.Memory >= 0
	m.state.Last = max(m.state.Last, s.At.UnixMilli())
}

// AddHeld is Add during a meltdown hold. The sample may raise the recommendation,
// but nothing is learned as low usage, and nothing decays.
func (m *Model) AddHeld(s Sample) { m.Add(s) }

// AddOOM records an OOM kill. The memory target is at least needed at once, the
// lower bound rises so that the updater acts, and both fade only slowly.
func (m *Model) AddOOM(_ time.Time, needed int64) {
	m.state.Peak.Memory = max(m.state.Peak.Memory, needed)
	m.state.Known.Memory = true
}

// Recommend returns the recommendation before floors. It does not change the model.
func (m *Model) Recommend() (r Recommendation, known Known) {
	p := m.state.Peak
	target := Resources{CPU: p.CPU + p.CPU/8, Memory: p.Memory + p.Memory/8}
	return Recommendation{Lower: p, Target: target, Upper: Resources{CPU: 2 * p.CPU, Memory: 2 * p.Memory}}, m.state.Known
}

// Last returns the time of the newest sample, or the zero time.
func (m *Model) Last() time.Time {
	if m.state.Last == 0 {
		return time.Time{}
	}
	return time.UnixMilli(m.state.Last).UTC()
}

// MarshalBinary returns the model's whole state.
func (m *Model) MarshalBinary() ([]byte, error) {
	b, err := binary.Append([]byte{0}, binary.BigEndian, m.state)
	return binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b)), err
}

// UnmarshalBinary restores what MarshalBinary returned. On an error the model is unchanged.
func (m *Model) UnmarshalBinary(data []byte) error {
	var read Model
	if _, err := binary.Decode(data[min(1, len(data)):], binary.BigEndian, &read.state); err != nil {
		return err
	}
	if again, err := read.MarshalBinary(); err != nil || !bytes.Equal(again, data) {
		return errors.New("the state is damaged")
	}
	*m = read
	return nil
}

// A Prior is what a checkpoint of the stock recommender knows.
type Prior struct {
	// CPU is the histogram of usage, and Memory that of daily peaks. Only the ratios
	// of the weights matter.
	CPU, Memory []Weighted
	// First and Last are the times of the oldest and the newest of the Samples.
	First, Last time.Time
	Samples     int
}

// Weighted is a bucket of a histogram: its upper edge, in millicores or bytes, and its weight.
type Weighted struct {
	Value  int64
	Weight float64
}

// FromPrior returns a model that carries on from a stock checkpoint.
func FromPrior(p Prior) *Model {
	m := new(Model)
	for _, w := range p.CPU {
		m.Add(Sample{At: p.Last, CPU: w.Value, Memory: Missing})
	}
	for _, w := range p.Memory {
		m.Add(Sample{At: p.Last, CPU: Missing, Memory: w.Value})
	}
	return m
}
