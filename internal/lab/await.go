package lab

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

const pollInterval = 100 * time.Millisecond

// Await calls check until it returns nil. If ctx ends first, the error names
// what was awaited and what check last objected to.
func Await(ctx context.Context, what string, check func(context.Context) error) error {
	var objection error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		// A check that ctx cut short says less than the one before it.
		if objection == nil || ctx.Err() == nil {
			objection = err
		}
		if !Sleep(ctx, pollInterval) {
			return fmt.Errorf("waiting for %s (%w): %w", what, objection, context.Cause(ctx))
		}
	}
}

// Sleep waits for d, and reports whether ctx lasted that long.
func Sleep(ctx context.Context, d time.Duration) bool { return worker.Sleep(ctx, d) == nil }

// Wait is Sleep for a caller that returns an error: it returns why ctx has ended, if it has.
func Wait(ctx context.Context, d time.Duration) error {
	Sleep(ctx, d)
	return context.Cause(ctx)
}
