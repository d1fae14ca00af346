package drill

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
)

// promises say what a cluster's users must get, given the faults since it was last whole.
type promises struct {
	whole view
	// faulty nodes may have what a hold adds. Of those, the excused ones may lose their endpoints.
	faulty, excused sets.Set[string]
	// dead has the endpoints that do not answer, and whether their time to go has passed.
	dead map[object]func() bool
}

func newPromises(whole view) promises {
	return promises{whole: whole, faulty: sets.New[string](), excused: sets.New[string](), dead: map[object]func() bool{}}
}

func (p promises) keptIn(v view) error {
	for o, since := range p.whole.ready {
		if now, ready := v.ready[o]; !p.excused.Has(o.node) && (!ready || !now.Equal(&since)) {
			return fmt.Errorf("%v works, but was marked, tainted or evicted", o)
		}
	}
	for o, overdue := range p.dead {
		if _, listed := v.ready[o]; listed && overdue() {
			return fmt.Errorf("%v is dead, and still listed after its time", o)
		}
	}
	for o := range v.held {
		if !p.faulty.Has(o.node) {
			return fmt.Errorf("%v had no fault, but has a hold's taint, condition or readiness", o)
		}
	}
	return nil
}
