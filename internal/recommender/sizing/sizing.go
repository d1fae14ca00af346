// Package sizing turns the usage of a container into the CPU and memory that it
// should request. It does no I/O and reads no clock: a model moves only with the
// times of its samples, so the same history gives the same answer in a cluster and
// from a file.
package sizing

import "time"

// Resources are amounts of CPU, in millicores, and of memory, in bytes.
type Resources struct{ CPU, Memory int64 }

// Floor is the least that is recommended for a pod.
var Floor = Resources{CPU: 25, Memory: 250 << 20}

// AtLeast returns r with each amount raised to floor.
func (r Resources) AtLeast(floor Resources) Resources {
	return Resources{CPU: max(r.CPU, floor.CPU), Memory: max(r.Memory, floor.Memory)}
}

// Share returns the part of one of n containers, rounded up.
func (r Resources) Share(n int) Resources {
	return Resources{CPU: (r.CPU + int64(n) - 1) / int64(n), Memory: (r.Memory + int64(n) - 1) / int64(n)}
}

// Missing stands for an amount that was not measured, which is not the same as zero.
const Missing = -1

// No machine uses more than this. Such a sample is a fault of the measurement, and
// counts as Missing.
const (
	MostCPU    = 1 << 24 // 16,777 cores
	MostMemory = 1 << 48 // 256 TiB
)

// A Sample is the usage of one container of one pod. Either amount may be Missing.
type Sample struct {
	At          time.Time
	CPU, Memory int64
	// Pod tells the pods of a workload apart. A Model pools them, but the stock
	// recommender keeps a daily peak for each.
	Pod int
	// Unraised says that the container's memory limit is still below what OOM kills call for.
	// Its usage then cannot show that they were right: a leak fills whatever it is given.
	Unraised bool
}

// A Recommendation says what to request. A request between Lower and Upper is not
// worth an eviction. Lower <= Target <= Upper.
type Recommendation struct{ Lower, Target, Upper Resources }

// AtLeast returns r with each amount raised to floor.
func (r Recommendation) AtLeast(floor Resources) Recommendation {
	return Recommendation{Lower: r.Lower.AtLeast(floor), Target: r.Target.AtLeast(floor), Upper: r.Upper.AtLeast(floor)}
}

// Known says for which resources a model has anything to go by. The amounts of the
// others are zero, and mean nothing.
type Known struct{ CPU, Memory bool }
