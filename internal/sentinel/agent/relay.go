package agent

import (
	"bufio"
	"context"
	"io"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// relay offers a writer one connection to the API server, and returns when that has ended.
func (a *agent) relay(ctx context.Context, w wire.Writer) {
	writer, err := a.greet(ctx, w, wire.Hello{Relay: true})
	if err != nil {
		return
	}
	defer writer.Close()
	defer context.AfterFunc(ctx, func() { writer.Close() })()

	// Most offers are not taken up, and the API server logs a connection that stays empty.
	period, requests := a.currentPeriod(), bufio.NewReader(writer)
	_ = writer.SetDeadline(time.Now().Add(period))
	if _, err := requests.Peek(1); err != nil {
		return
	}
	_ = writer.SetDeadline(time.Time{})
	dialing, cancel := context.WithTimeout(ctx, period/4)
	defer cancel()
	server, err := a.DialAPI(dialing, "tcp", a.api.address)
	if err != nil {
		return
	}

	a.log.Info("Relaying for a writer that cannot reach the API server", "writer", w.Pod)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer server.Close()
	wg.Go(func() {
		defer writer.Close()
		_, _ = io.Copy(writer, server)
	})
	_, _ = io.Copy(server, requests)
}

// offerRelays is for the writers that cannot ask for one. A writer that is cut off can
// accept no session, and does not know of a node that has joined since.
func (a *agent) offerRelays(ctx context.Context) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for w, s := range a.sessions {
		if !s.open {
			a.running.Go(func() { a.relay(ctx, w) })
		}
	}
}
