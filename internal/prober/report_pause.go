package prober

import "time"

// Paused implements [dependent.Observer].
func (r *reporter) Paused(workload string, paused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !paused {
		r.log.Info("Resumed a dependent", "dependent", workload)
		return
	}
	r.log.Info("Paused a dependent", "dependent", workload)
	// The same object may be scaled as well.
	if key := workload + " paused"; !r.lowered.Has(key) {
		r.lowered.Insert(key)
		r.metrics.lowering.Set(time.Since(r.verdictAt).Seconds())
	}
}
