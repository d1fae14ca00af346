package cluster

import "time"

// A Hold is a period in which a workload of a namespace had the annotation of a hold.
// The zero value is none.
type Hold struct {
	workloads    int
	began, ended time.Time
}

// Active reports whether the hold has not ended.
func (h Hold) Active() bool { return h.workloads > 0 }

// Overlaps reports whether any part of a measurement was made during the hold. An active
// hold overlaps whatever is measured from its beginning on.
func (h Hold) Overlaps(m Measurement) bool {
	return !m.At.Before(h.began) && (h.Active() || m.At.Add(-m.Window).Before(h.ended))
}

// with returns the hold after w has joined or left it.
func (h Hold) with(w *workload, held bool, now time.Time) Hold {
	if !held {
		h.workloads, h.ended = h.workloads-1, now
		return h
	}
	if !h.Active() {
		h.began = now
	}
	if !w.heldSince.IsZero() && w.heldSince.Before(h.began) {
		h.began = w.heldSince
	}
	h.workloads++
	return h
}
