package sentinel

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

func TestAnAgentSpeaksForItsOwnPodsWhileItsNodeLives(t *testing.T) {
	const period = 10 * time.Second
	a, now, hidden := newAgents(period), time.Unix(1e9, 0), addressOf(1)
	own, other := a.open("agent", "a", func() {}), a.open("other", "b", func() {})
	answers := wire.Report{Pods: map[netip.AddrPort]hold.Outcome{hidden: hold.Answered}}
	rounds := func(when string, n int, atAgent, want hold.Outcome) {
		t.Helper()
		var results []hold.ProbeResult
		for range n {
			now = now.Add(period / 2)
			results = []hold.ProbeResult{
				{Probe: hold.Probe{Node: "a", Pod: "web", Address: hidden}, Outcome: hold.Silent},
				{Probe: hold.Probe{Node: "a", Pod: "agent", Address: addressOf(2)}, Outcome: atAgent},
			}
			a.correct(results, func(pod string) bool { return pod == "agent" }, now)
			a.forgetHidden(now)
		}
		if results[0].Outcome != want {
			t.Fatalf("%s, the pod is %v, want %v", when, results[0].Outcome, want)
		}
	}

	rounds("at first", 1, hold.Answered, hold.Silent)
	if pods := a.nextAssignment(own, now).Pods; !slices.Equal(pods, []netip.AddrPort{hidden}) || a.nextAssignment(other, now).Pods != nil {
		t.Fatalf("its own agent, and no other, must be asked; that one has %v", pods)
	}
	a.receive(other, answers, now)
	rounds("on another node's word", 1, hold.Answered, hold.Silent)
	a.receive(own, answers, now)
	rounds("on its own node's word", 1, hold.Answered, hold.Answered)
	rounds("long after the agent has crashed", 100, hold.Refused, hold.Answered)
	rounds("when the node has lost power", 2, hold.Silent, hold.Silent)
	rounds("when it has rebooted", 2, hold.Refused, hold.Silent)

	a.forgetHidden(now.Add(time.Hour))
	if pods := a.nextAssignment(own, now).Pods; pods != nil {
		t.Errorf("it still probes %v", pods)
	}
}
