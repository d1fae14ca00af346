package sentinel

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/sentinel/wire"
)

// hiddenPods are the addresses on one node that are silent to this writer. A network policy
// may hide them, so the node's own agent is asked to try.
type hiddenPods struct {
	silentAt map[netip.AddrPort]time.Time
	outcomes map[netip.AddrPort]hold.Outcome
	// aliveAt is until when the outcomes are known to stand: the agent has reported them, or
	// its port has answered without a pause since. So they outlast the agent, but not its node.
	aliveAt time.Time
}

// addresses may be called on nil.
func (h *hiddenPods) addresses() []netip.AddrPort {
	if h == nil {
		return nil
	}
	return slices.SortedFunc(maps.Keys(h.silentAt), netip.AddrPort.Compare)
}

func (h *hiddenPods) receive(outcomes map[netip.AddrPort]hold.Outcome, now time.Time) {
	h.outcomes, h.aliveAt = outcomes, now
}

// correct replaces the silences in a round of probes with what each pod's own node finds,
// and has the agents probe those pods from now on.
func (a *agents) correct(results []hold.ProbeResult, isAgent func(pod string) bool, now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	asked := sets.New[string]()
	for i, r := range results {
		h := a.hidden[r.Node]
		stands := h != nil && now.Sub(h.aliveAt) < a.period
		switch {
		case r.Pod == "":
		case isAgent(r.Pod):
			if stands && r.Outcome != hold.Silent {
				h.aliveAt = now
			}
		case r.Outcome == hold.Silent:
			if h == nil {
				h = &hiddenPods{silentAt: map[netip.AddrPort]time.Time{}}
				a.hidden[r.Node] = h
			}
			if _, known := h.silentAt[r.Address]; known {
				h.silentAt[r.Address] = now
			} else if len(h.silentAt) < wire.MaxPods {
				h.silentAt[r.Address] = now
				asked.Insert(r.Node)
			}
			if found := h.outcomes[r.Address]; stands && (found == hold.Answered || found == hold.Refused) {
				results[i].Outcome = found
			}
		}
	}
	for _, s := range a.sessions {
		if asked.Has(s.node) {
			s.assignmentDue.Send()
		}
	}
}

// forgetHidden drops the addresses that this writer no longer probes, or now reaches itself.
func (a *agents) forgetHidden(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for node, h := range a.hidden {
		maps.DeleteFunc(h.silentAt, func(_ netip.AddrPort, at time.Time) bool { return now.Sub(at) > 6*a.period })
		if len(h.silentAt) == 0 {
			delete(a.hidden, node)
		}
	}
}
