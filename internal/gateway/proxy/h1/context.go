package h1

import (
	"context"
	"sync/atomic"
)

// connContext is that of all requests on a client's connection. They come one at a time, so it needs only one place for
// what to do when it ends. Filling that costs a fraction of context.AfterFunc.
type connContext struct {
	context.Context
	onDone atomic.Pointer[func()]
	stop   func() bool
}

func newConnContext(parent context.Context) (*connContext, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	c := &connContext{Context: ctx}
	c.stop = func() bool { return c.onDone.Swap(nil) != nil }
	context.AfterFunc(ctx, c.fire)
	return c, cancel
}

func (c *connContext) fire() {
	if f := c.onDone.Swap(nil); f != nil {
		(*f)()
	}
}

// afterFunc is context.AfterFunc for a function that does not wait. It must be stopped before the next call.
func afterFunc(ctx context.Context, f *func()) (stop func() bool) {
	c, ok := ctx.(*connContext)
	if !ok {
		return context.AfterFunc(ctx, *f)
	}
	if c.onDone.Store(f); c.Err() != nil {
		c.fire()
	}
	return c.stop
}
