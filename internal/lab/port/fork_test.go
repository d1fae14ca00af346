package port

import (
	"context"
	"os/exec"
	"sync"
	"testing"
)

func TestReservedPortIsFreeWhileProcessesStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var forking sync.WaitGroup
	defer forking.Wait()
	defer cancel()
	for range 4 {
		forking.Go(func() {
			for ctx.Err() == nil {
				_ = exec.CommandContext(ctx, "true").Run() // Only the fork matters.
			}
		})
	}

	// All are kept: a released port may still be open in a child.
	for range 500 {
		r, err := Reserve()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Release()
		listener, err := r.Listen()
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
