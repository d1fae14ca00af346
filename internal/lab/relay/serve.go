package relay

import (
	"context"
	"net"
	"sync"
)

// Serve forwards a listener's connections to target, without faults. When ctx ends it
// resets them, and closes the listener.
func Serve(ctx context.Context, listener *net.TCPListener, target string) {
	(&Relay{target: target}).serve(ctx, listener)
}

func (r *Relay) serve(ctx context.Context, listener *net.TCPListener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		<-ctx.Done()
		listener.Close()
	})
	for ctx.Err() == nil {
		if client, err := listener.AcceptTCP(); err == nil {
			wg.Go(func() { r.forward(ctx, client) })
		}
	}
}
