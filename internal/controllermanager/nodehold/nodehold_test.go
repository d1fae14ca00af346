package nodehold

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// TestLoops leaves polling, publishing, probing and acting to [Hold.Run].
func TestLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(11, nil)
		w.stalled, w.concurrent, w.hold.synced = true, true, nil
		w.hold.dial = func(_ context.Context, _, address string) (net.Conn, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.outcome(netip.MustParseAddrPort(address)) != hold.Answered {
				return nil, os.ErrDeadlineExceeded
			}
			conn, other := net.Pipe()
			return conn, other.Close()
		}

		// As the taint eviction controller does, read a node again on each event.
		unreachable, nodes, evicting := w.machines[0].node, w.hold.EvictionInformers().Core().V1().Nodes(), true
		unreachable.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}
		if _, err := nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(any) {
			node, err := nodes.Lister().Get(unreachable.Name)
			evicting = err == nil && slices.ContainsFunc(node.Spec.Taints, evictsUnreachable)
		}}); err != nil {
			t.Fatal(err)
		}

		time.Sleep(time.Until(w.now))
		w.cacheCopies()
		go w.hold.Run(t.Context())
		after := func(change func([]*machine), machines []*machine, notReady int, state hold.State, wantEvicting bool) {
			t.Helper()
			for range 2 * time.Minute / tick {
				synctest.Wait()
				w.mu.Lock()
				w.hold.mu.Lock()
				change(machines)
				w.run(tick)
				w.cacheCopies()
				w.hold.mu.Unlock()
				w.mu.Unlock()
				time.Sleep(tick)
			}
			synctest.Wait()
			if w.after(t, 0, notReady, state); evicting != wantEvicting {
				t.Fatalf("evicting is %v while %s", evicting, state)
			}
		}
		after(kill, w.machines[:1], 1, hold.StateSteady, true)
		after(cut, w.machines[1:], 1, hold.StateHolding, false)
		after(heal, w.machines[8:], 1, hold.StatePartial, true)
		after(kill, w.machines[1:3], 3, hold.StatePartial, true) // Only the witness can tell.
		after(heal, w.machines, 0, hold.StateSteady, true)
	})
}
