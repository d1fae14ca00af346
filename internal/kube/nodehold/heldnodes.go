package nodehold

import (
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// HeldNodes tells other controllers which nodes cannot start or stop a pod. A node
// that has not renewed since this process began counts as held, and before the first
// verdict all do. It is safe for concurrent use, and never waits for an evaluation.
type HeldNodes struct {
	mu           sync.RWMutex
	held         sets.Set[string] // nil before the first verdict
	nowhereToRun bool
	changed      chan struct{}
}

func newHeldNodes() *HeldNodes { return &HeldNodes{nowhereToRun: true, changed: make(chan struct{})} }

// NowhereToRun is [hold.Plan.NowhereToRun].
func (n *HeldNodes) NowhereToRun() bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.nowhereToRun
}

// Held reports whether a node is.
func (n *HeldNodes) Held(node string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.held == nil || n.held.Has(node)
}

// AnyHeld reports whether any node is.
func (n *HeldNodes) AnyHeld() bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.held == nil || n.held.Len() > 0
}

// Changed is closed when the answer of another method next changes.
func (n *HeldNodes) Changed() <-chan struct{} {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.changed
}

func (n *HeldNodes) set(plan hold.Plan) {
	held := sets.New[string]()
	for name, v := range plan.Nodes {
		if v.Held || v.State == hold.NodeUnseen {
			held.Insert(name)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.held == nil || !n.held.Equal(held) || n.nowhereToRun != plan.NowhereToRun {
		close(n.changed)
		n.held, n.nowhereToRun, n.changed = held, plan.NowhereToRun, make(chan struct{})
	}
}
