package main

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/bench/internal/usage"
)

const mib = 1 << 20

// The target at rest: this share of another prober's cost, at this shape.
var (
	targetShape = shape{tenants: 1, nodes: 1000}
	targetRatio = cost{cpu: 1.0 / 10, read: 1.0 / 5, peak: 1}
)

// The target at rest for a large host.
var (
	largeShape = shape{tenants: 1000, nodes: 20}
	largeCost  = cost{cpu: 5, read: math.Inf(1), peak: 200 * mib}
)

// A shape is the size of a prober's work.
type shape struct {
	tenants int
	nodes   int // in each tenant
}

func parseShapes(list string) ([]shape, error) {
	var shapes []shape
	for word := range strings.SplitSeq(list, ",") {
		var s shape
		_, err := fmt.Sscanf(word, "%dx%d", &s.tenants, &s.nodes)
		if err != nil || s.String() != word || s.tenants < 1 || s.nodes < 2 {
			return nil, fmt.Errorf("%q is not TENANTSxNODES with at least 1 tenant and 2 nodes", word)
		}
		shapes = append(shapes, s)
	}
	return shapes, nil
}

func (s shape) String() string { return fmt.Sprintf("%dx%d", s.tenants, s.nodes) }

// times returns the most that a linear cost can grow from base to s. Such a cost
// has a fixed part, a part for each tenant and a part for each node, and their sum
// grows no faster than the fastest of them.
func (s shape) times(base shape) float64 {
	tenants := float64(s.tenants) / float64(base.tenants)
	return max(1, tenants, tenants*float64(s.nodes)/float64(base.nodes))
}

// A reading is a prober's totals since it started.
type reading struct {
	at time.Time
	usage.Usage
	bytesRead int64
}

// A cost is what a prober takes, or the ratio of two such costs.
type cost struct {
	cpu  float64 // seconds a minute
	read float64 // bytes a minute, from the tenant
	peak float64 // bytes resident, since it started
}

func costBetween(before, after reading) cost {
	minutes := after.at.Sub(before.at).Minutes()
	return cost{
		cpu:  (after.CPU - before.CPU).Seconds() / minutes,
		read: float64(after.bytesRead-before.bytesRead) / minutes,
		peak: float64(after.PeakRSS),
	}
}

func (c cost) over(base cost) cost {
	return cost{cpu: c.cpu / base.cpu, read: c.read / base.read, peak: c.peak / base.peak}
}

// within is false for a ratio to nothing, which is infinite or not a number.
func (c cost) within(limit cost) bool {
	return c.cpu <= limit.cpu && c.read <= limit.read && c.peak <= limit.peak
}
