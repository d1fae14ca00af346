package fleet

import (
	"context"
	"sync"
)

// A group is goroutines that end together, as the threads of a process do.
type group struct {
	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup
}

func newGroup(ctx context.Context) *group {
	g := new(group)
	g.ctx, g.cancel = context.WithCancel(ctx)
	return g
}

// start may be called until stop is, and after that by the group's own goroutines.
func (g *group) start(f func(context.Context)) { g.wg.Go(func() { f(g.ctx) }) }

// stop returns when all have ended.
func (g *group) stop() {
	g.cancel()
	g.wg.Wait()
}
