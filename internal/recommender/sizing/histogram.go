package sizing

import "math"

// A histogram counts the CPU samples of an hour.
type histogram struct {
	counts  [topCPU + 1]uint16
	total   int64
	highest level
}

func (h *histogram) add(l level) {
	if h.counts[l] == math.MaxUint16 {
		h.halve()
	}
	h.counts[l]++
	h.total++
	h.highest = max(h.highest, l)
}

// halve makes room for the samples of a thousand pods and more, and keeps the percentiles.
func (h *histogram) halve() {
	for l, count := range h.counts {
		h.counts[l] -= count / 2
		h.total -= int64(count / 2)
	}
}

// top returns the lowest level that has at most the given share of the samples above it.
func (h *histogram) top(share float64) level {
	allowed := int64(share * float64(h.total))
	for l := h.highest; l > 0; l-- {
		if allowed -= int64(h.counts[l]); allowed < 0 {
			return l
		}
	}
	return 0
}

// A distribution weighs the levels of past hours.
type distribution struct {
	weights [topCPU + 1]float64
	total   float64
	highest level
}

func (d *distribution) add(l level, weight float64) {
	d.weights[l] += weight
	d.total += weight
	d.highest = max(d.highest, l)
}

// top returns the lowest level that has at most the given share of the weight above it.
func (d *distribution) top(share float64) level {
	l := d.highest
	for reached := d.weights[l]; l > 0 && reached <= share*d.total; reached += d.weights[l] {
		l--
	}
	return l
}
