// Package history reads the past usage of containers, from Prometheus or a CSV file.
package history

import (
	"cmp"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A point is a sample in 24 bytes that the garbage collector need not scan.
type point struct {
	at     int64 // Unix nanoseconds
	memory int64
	cpu    int32
	line   int32 // in a file
}

func (p point) compare(q point) int {
	return cmp.Or(cmp.Compare(p.at, q.at), cmp.Compare(p.line, q.line))
}

// peaks returns a sample for each time of the sorted points, with the largest CPU
// and memory at that time. Any value is larger than [sizing.Missing].
func peaks(points []point) []sizing.Sample {
	var samples []sizing.Sample
	for i, p := range points {
		if i == 0 || p.at != points[i-1].at {
			samples = append(samples, sizing.Sample{At: time.Unix(0, p.at).UTC(), CPU: sizing.Missing, Memory: sizing.Missing})
		}
		s := &samples[len(samples)-1]
		s.CPU, s.Memory = max(s.CPU, int64(p.cpu)), max(s.Memory, p.memory)
	}
	return samples
}
