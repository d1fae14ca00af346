package sizing

import "math/bits"

// A level is an amount rounded up to a few significant bits, like a small
// floating-point number. Levels are ordered as their amounts are.
type level uint16

// A precision is how many bits a level keeps after the leading one.
type precision int

const (
	cpuPrecision    precision = 5 // steps of 1.6 to 3.1%
	memoryPrecision precision = 7 // steps of 0.4 to 0.8%

	// The levels of MostCPU and MostMemory.
	topCPU    = (24 + 1 - level(cpuPrecision)) << cpuPrecision
	topMemory = (48 + 1 - level(memoryPrecision)) << memoryPrecision
)

func (p precision) level(amount int64) level {
	shift := max(bits.Len64(uint64(amount))-int(p)-1, 0)
	return level(shift<<p) + level((amount+1<<shift-1)>>shift)
}

func (p precision) amount(l level) int64 {
	shift := max(int(l>>p)-1, 0)
	return int64(int(l)-shift<<p) << shift
}
