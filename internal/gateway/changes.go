package gateway

import (
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// changes collects the latest version of each object that has changed since the last update began.
type changes struct {
	arrived worker.Signal

	mu      sync.Mutex
	objects map[graph.Ref]graph.Object
}

func newChanges() *changes {
	return &changes{arrived: worker.NewSignal(), objects: map[graph.Ref]graph.Object{}}
}

// add takes nil for an object that is gone.
func (c *changes) add(ref graph.Ref, obj graph.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects[ref] = obj
	c.arrived.Send()
}

func (c *changes) take() map[graph.Ref]graph.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	objects := c.objects
	c.objects = map[graph.Ref]graph.Object{}
	return objects
}
