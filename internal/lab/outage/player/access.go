package player

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// access keeps a kubelet from the API server while it has a network fault or an expired
// certificate. To [lab.Nodes] both are a cut, which either's end would heal.
type access struct {
	nodes lab.Nodes

	mu               sync.Mutex
	faulted, expired sets.Set[string]
}

func newAccess(nodes lab.Nodes) *access {
	return &access{nodes: nodes, faulted: sets.New[string](), expired: sets.New[string]()}
}

func (a *access) fault(begin func(...string) error, names []string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faulted.Insert(names...)
	return begin(names...)
}

func (a *access) heal(names []string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faulted.Delete(names...)
	return a.nodes.Heal(slices.DeleteFunc(slices.Clone(names), a.expired.Has)...)
}

func (a *access) expire(names []string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expired.Insert(names...)
	return a.nodes.Cut(names...)
}

func (a *access) renew(name string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.expired.Delete(name); a.faulted.Has(name) {
		return nil
	}
	return a.nodes.Heal(name)
}
