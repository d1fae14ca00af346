package dependent

import "slices"

// noteDeletion reports whether the object is being deleted. Its controller must then
// run, or its finalizers are never removed.
//
// The object of the tenant's operator stands for the tenant. Deleting that needs the other
// dependents too: a machine controller, for one, deletes the machines.
func (p *pauseTarget) noteDeletion() bool {
	w, deleted := p.workload, p.GetDeletionTimestamp() != nil
	if w.standsForTenant() && w.deleted.Swap(deleted) != deleted {
		for _, other := range w.set.workloads {
			other.changed.Send()
		}
	}
	return deleted
}

// standsForTenant tells an operator's object from a health check, which is never
// lifted, and lies in the tenant's namespace.
func (w *workload) standsForTenant() bool {
	return w.Name != "" && (w.LiftEvery > 0 || w.Outside != nil)
}

func (s *Set) tenantDeleted() bool {
	return slices.ContainsFunc(s.workloads, func(w *workload) bool { return w.deleted.Load() })
}
