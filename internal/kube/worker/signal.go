package worker

import (
	"context"
	"time"
)

// A Signal wakes one loop, which receives from it. Any number of sends while the loop is
// busy wake it once more.
type Signal chan struct{}

// NewSignal returns one that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns when s is sent or d has passed, or with an error when ctx ends.
func (s Signal) Wait(ctx context.Context, d time.Duration) error {
	select {
	case <-s:
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Sleep returns when d has passed, or with an error when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error { return Signal(nil).Wait(ctx, d) }
