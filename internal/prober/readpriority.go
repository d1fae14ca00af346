package prober

import (
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/throttle"
)

const (
	// readsAtOnce bounds the requests to all tenants together, and with that the CPU that the
	// renewal of the Lease has to compete for.
	readsAtOnce = 64
	// slowRead is when a request to a tenant that does not answer stops counting towards that.
	slowRead = 500 * time.Millisecond
)

// readQueue is shared by the readers of all tenants.
type readQueue struct {
	*throttle.Queue
	// scaleDownsWaiting is how many requests wait for the host.
	scaleDownsWaiting func() int
}

func newReadQueue(scaleDownsWaiting func() int) readQueue {
	return readQueue{throttle.NewQueue(readsAtOnce, slowRead), scaleDownsWaiting}
}

// yields reports whether a request is put off. A hold that has begun needs no answer before its
// deadline, and the CPU that it would take may be what keeps other tenants from theirs.
func (q readQueue) yields(v hold.Verdict, now time.Time) bool {
	return racing(v, now) && !v.Planned && q.Waiting()+q.scaleDownsWaiting() > 0
}

func racing(v hold.Verdict, now time.Time) bool {
	return v.Held() && now.Before(v.ScaleDownBy.Add(v.Renewal))
}

// The classes of requests to tenants, the most urgent first.
const (
	// classSuspected may confirm a meltdown.
	classSuspected = iota
	classWatched
	// classHeld is for a hold that races its deadline, or is blind. No answer could make it act sooner.
	classHeld
	// classDoubtful may well be wasted: the tenant is blind, or an earlier attempt may yet answer.
	classDoubtful
)

// priority matters only to a prober that has more tenants than it can read. Within a class it
// then prefers the same tenants every time. Serving all in turn would leave every one of them
// unread for a renewal interval, and so blind.
func (r *reader) priority(v hold.Verdict, first bool, now time.Time) throttle.Priority {
	switch {
	case !first, v.Blind && !v.Held():
		return throttle.Priority{Class: classDoubtful, Order: now}
	case v.Held() && v.Blind, racing(v, now):
		return throttle.Priority{Class: classHeld, Order: now}
	case !v.Held() && !v.Released && v.Late > 0:
		return throttle.Priority{Class: classSuspected, Order: r.created}
	default:
		return throttle.Priority{Class: classWatched, Order: r.created}
	}
}
