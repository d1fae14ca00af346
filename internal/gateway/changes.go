package gateway

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// everything stands for a change that matters to any graph.
var everything graph.Ref

// changes collects what has changed since the last build began.
//
// Whether a change matters is decided when it is taken, not when it arrives: the
// build that is running by then may be the first to depend on it.
type changes struct {
	arrived worker.Signal

	mu   sync.Mutex
	refs sets.Set[graph.Ref]
}

func newChanges() *changes { return &changes{arrived: worker.NewSignal(), refs: sets.New[graph.Ref]()} }

func (c *changes) add(ref graph.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refs.Insert(ref)
	c.arrived.Send()
}

// take clears the changes, and reports whether g needs a new build. A nil g always does.
func (c *changes) take(g *graph.Graph) bool {
	c.mu.Lock()
	refs := c.refs
	c.refs = sets.New[graph.Ref]()
	c.mu.Unlock()

	if g == nil || refs.Has(everything) {
		return true
	}
	for ref := range refs {
		if g.DependsOn(ref) {
			return true
		}
	}
	return false
}
