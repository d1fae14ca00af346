package nodehold

import (
	"net/netip"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

func newWorldByPolicy() *world {
	w := newWorld(9, func(c *Config) { c.ByPolicy = true })
	w.run(time.Minute)
	return w
}

func TestByPolicyADeadNodeIsMarkedOnlyWhileTheControllerIsSlowed(t *testing.T) {
	w := newWorldByPolicy()
	kill(w.machines[:1])
	w.expect(t, 2*time.Minute, 9, 0, 0) // The controller may have a longer grace than it was said to.
	cut(w.machines[1:4])
	w.expect(t, 50*time.Second, 8, 1, 3)
	kill(w.machines[4:5])
	w.expect(t, 25*time.Second, 8, 1, 3)
	w.expect(t, 20*time.Second, 7, 2, 3)
}

func TestOnlyTheLeaderWritesAndAStandbyTakesOverAtOnce(t *testing.T) {
	for role, within := range map[Role]time.Duration{Standby: renewal / 2, Paused: 4 * renewal} {
		w := newWorldByPolicy()
		w.role = role
		cut(w.machines[:3])
		kill(w.machines[3:4])
		w.expect(t, 2*time.Minute, 9, 0, 0)
		if events := w.reasons(""); len(events) > 0 || (w.probes > 0) != (role == Standby) {
			t.Errorf("role %d has made %d probes, and the Events %v", role, w.probes, events)
		}
		w.role = Leader
		w.expect(t, within, 8, 1, 3)
	}
}

// No kubelet undoes a fast failover on a node that is cut off.
func TestFailedOverPodReturnsWithItsNodeThoughItCannotBeProbed(t *testing.T) {
	for _, c := range []struct {
		atAgent   hold.Outcome
		endpoints int
	}{{hold.Answered, 9}, {hold.Refused, 8}} {
		w := newWorldByPolicy()
		w.slice.Ports = nil
		m := w.machines[0]
		agent := m.pod.DeepCopy()
		agent.UID = "agent"
		w.hold.evaluator.caches.Agents = func() map[*corev1.Pod]netip.AddrPort {
			return map[*corev1.Pod]netip.AddrPort{agent: netip.MustParseAddrPort("198.19.0.0:9645")}
		}
		m.cut, m.atPod = true, c.atAgent
		if err := FailOver(t.Context(), w.hold.core, m.pod); err != nil {
			t.Fatal(err)
		}
		w.expect(t, 0, 8, 0, 0)
		w.expect(t, time.Minute, c.endpoints, 0, 1)
	}
}

func TestClearLeavesNothingOfAHold(t *testing.T) {
	w := newWorldByPolicy()
	cut(w.machines[:3])
	w.expect(t, time.Minute, 9, 0, 3)
	cleared, err := Clear(t.Context(), w.hold.core)
	if left := w.count(func(m *machine) bool { return bearsHold(m.node) }); err != nil || cleared != 3 || left > 0 {
		t.Errorf("it cleared %d nodes, left %d, and gave %v", cleared, left, err)
	}
}

func TestObservingWritesNothingButRemovesAnEarlierHold(t *testing.T) {
	w := newWorldByPolicy()
	cut(w.machines[:3])
	w.expect(t, time.Minute, 9, 0, 3)
	w.cfg.ObserveOnly = true
	w.restart()
	heal(w.machines[:3])
	cut(w.machines[3:5])
	kill(w.machines[5:6])
	w.expect(t, 2*time.Minute, 9, 0, 0)
}

// A writer sees the first node of a total cut become late just before it finds itself blind.
func TestTimeThatWasSpentPausedHandsNoNodeBack(t *testing.T) {
	w := newWorldByPolicy()
	cut(w.machines[:1])
	w.run(25 * time.Second)
	w.role = Paused
	w.run(20 * time.Minute)
	w.role = Leader
	w.expect(t, 4*time.Minute, 9, 0, 1)
	if w.run(2 * time.Minute); w.hold.Verdict("node-0").Exception != hold.ExceptionHandedBack {
		t.Errorf("after the partial timeout its verdict is %+v", w.hold.Verdict("node-0"))
	}
}
