package balance

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// goldenStep is 2^64 divided by the golden ratio. Its multiples cover the circle of uint64 more evenly than random
// numbers do, so that even a short run of choices is close to the weights.
const goldenStep = 0x9e3779b97f4a7c15

// Split shares choices by weight. It is safe for concurrent use.
type Split struct {
	ends     []uint64 // running totals of the weights
	total    uint64
	position atomic.Uint64
}

// NewSplit returns a Split among as many options as there are weights. A weight below one is never chosen.
func NewSplit(weights ...int32) *Split {
	s := &Split{ends: make([]uint64, len(weights))}
	for i, weight := range weights {
		s.total += uint64(max(0, weight))
		s.ends[i] = s.total
	}
	s.position.Store(rand.Uint64())
	return s
}

// Next returns the index of an option, unless none has any weight.
func (s *Split) Next() (int, bool) {
	if s.total == 0 {
		return 0, false
	}
	point, _ := bits.Mul64(s.position.Add(goldenStep), s.total)
	i, _ := slices.BinarySearch(s.ends, point+1)
	return i, true
}
