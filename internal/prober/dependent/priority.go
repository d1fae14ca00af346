package dependent

import (
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

const (
	// scaleDownsAtOnce keeps a host's API server busy, and still leaves room for the renewal of the
	// prober's Lease, which API Priority and Fairness puts in the same queue.
	scaleDownsAtOnce = 32
	restoresAtOnce   = 16
	// slowRequest is when a request, held up by a webhook say, stops counting towards those bounds.
	slowRequest = 2 * time.Second
)

// The classes of requests to the host, the most urgent first.
const (
	// classUrgent stops a controller manager that has marked no node yet, or restores one.
	classUrgent = iota
	// classOverdue is where an urgent request drops to when it can no longer be in time.
	classOverdue
	// classOther scales a dependent that takes minutes to do harm, or checks on a controller manager.
	classOther
	// classCheck checks on whatever else has been scaled down.
	classCheck
)

// racing returns the limits of a request that begins to stop a controller manager. It is overdue
// while a little time is left, since the requests that follow it need some too.
func (w *workload) racing(grace time.Duration) limits {
	return w.unthrottled(throttle.Priority{Class: classUrgent, Order: w.markAt, Expires: w.markAt.Add(-grace / 16)})
}

// finishing returns the limits of those that follow. They go ahead of other tenants with about the
// same deadline: a host that is short of time had better finish some than begin all.
func (w *workload) finishing(grace time.Duration) limits {
	return w.unthrottled(throttle.Priority{Class: classUrgent, Order: w.markAt.Add(-grace / 16), Expires: w.markAt})
}

// inClass returns the limits of a request that has no deadline.
func (w *workload) inClass(class int) limits {
	return w.unthrottled(throttle.Priority{Class: class, Order: time.Now()})
}

func (w *workload) unthrottled(p throttle.Priority) limits {
	return limits{queue: w.set.host.scaleDowns, priority: p, timeout: w.Down.Timeout}
}

// restoring returns the limits of a step in restoring. Its requests share one place in the
// queue, so that a step which has begun ends before the next begins.
func (w *workload) restoring(class int) limits {
	h := w.set.host
	return limits{queue: h.restores, priority: throttle.Priority{Class: class, Order: time.Now()}, limiter: h.restoreLimit, timeout: w.Up.Timeout}
}

// ScaleDownsWaiting returns how many requests of holds wait for their turn.
func (h *Host) ScaleDownsWaiting() int { return h.scaleDowns.Waiting() }

// RestoresWaiting returns how many requests of restores wait for their turn.
func (h *Host) RestoresWaiting() int { return h.restores.Waiting() }
