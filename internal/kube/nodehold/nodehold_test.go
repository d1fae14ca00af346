package nodehold

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// TestLoops leaves polling, publishing, probing and acting to [Hold.Run].
func TestLoops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(11, nil)
		w.stalled, w.concurrent = true, true
		time.Sleep(time.Until(w.now))
		w.cacheCopies()
		go w.hold.Run(t.Context())
		after := func(change func([]*machine), machines []*machine, notReady int, state hold.State) {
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
			w.after(t, 0, notReady, state)
		}
		after(kill, w.machines[:1], 1, hold.StateSteady)
		after(cut, w.machines[1:], 1, hold.StateHolding)
		after(heal, w.machines[8:], 1, hold.StatePartial)
		after(kill, w.machines[1:3], 3, hold.StatePartial) // Only the witness can tell.
		after(heal, w.machines, 0, hold.StateSteady)
	})
}
