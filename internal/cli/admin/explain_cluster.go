package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// groupsShown bounds the kinds of evidence, each of which gets a line.
const groupsShown = 10

func (h *Host) explainCluster(c *cluster) *Explanation {
	shown := c.status(h.clock.now())
	e := h.newExplanation(ClusterName, c.part, shown.State, shown.Since)
	incidents, _ := h.holderHistory(c.holder)
	e.recall(incidents, ClusterName)

	if err := cmp.Or(c.nodesErr, c.policy.err); err != nil {
		e.why("%s.", sentence(err.Error()))
	}
	if c.nodesErr == nil {
		e.describeLate(c.summary())
	}
	groups := map[string][]NodeStatus{}
	for _, n := range shown.LateNodes {
		groups[c.evidence(n)] = append(groups[c.evidence(n)], n)
	}
	for _, evidence := range slices.Sorted(maps.Keys(groups))[:min(len(groups), groupsShown)] {
		e.why("%s: %s.", nodeNames(groups[evidence]), evidence)
	}

	release := func(when string) { e.suggest(when, "release", ClusterName) }
	holdFor := func(when string) { e.suggest(when, "hold", ClusterName, "--for", "1h") }
	atRisk := c.where(NodeStatus.atRisk)
	switch {
	case e.adviseWithoutLeader(c):
		if shown.State == string(hold.StateHolding) {
			release("If the nodes are dead, to have them marked now")
		}
	case shown.State == string(hold.StatePlanned):
		e.next("The planned hold ends at %s. Until then late nodes stay Ready unless they are found dead. Then it goes on as any other.", e.when(c.record.HoldUntil))
		holdFor("To move its end")
		release("To end it now")
	case shown.State == string(hold.StateReleased):
		e.next("An operator has released the hold. Late nodes go NotReady unless they renew within the %s from then.", e.gracePeriod())
		holdFor("If the release was a mistake")
	case shown.State == string(hold.StateRecovering):
		e.next("The hold ends once no more nodes have returned for a renewal interval. Nothing needs to be done.")
	case shown.State == status.StateHealthy && len(atRisk) == 0:
		if len(shown.LateNodes) > 0 {
			e.next("Nothing is held. Kubernetes moves the pods of the nodes that are NotReady.")
		} else {
			e.next("Nothing, unless a node falls silent.")
		}
		holdFor("Before work on the kubelets' network")
	default:
		e.adviseHeld(c, atRisk)
		doubtful := slices.DeleteFunc(slices.Clone(atRisk), NodeStatus.alive)
		if shown.State != status.StateHealthy && len(doubtful) == len(atRisk) {
			release("Only if all late nodes are dead, to have them marked")
		}
		if len(doubtful) > 0 {
			e.suggest("To give up a node that is dead, and have its pods moved", "release", "--node", doubtful[0].Name)
		} else if len(atRisk) > 0 {
			e.suggest("Only to move the pods off a node that still serves", "release", "--node", atRisk[0].Name)
		}
	}
	return e
}

func (h *Host) explainNode(c *cluster, n NodeStatus) *Explanation {
	state, since := "renewing", time.Time{}
	switch {
	case !n.MarkedAt.IsZero():
		state, since = "NotReady", n.MarkedAt
	case n.Late && (n.Held || !c.acting && !c.policy.until.IsZero() && c.policy.Holds(n.Name)):
		state = "held"
	case n.Late:
		state = "late"
	case n.RenewedAt.IsZero():
		state = "without a lease"
	}
	e := h.newExplanation(nodePrefix+n.Name, c.part, state, since)
	if !n.RenewedAt.IsZero() {
		e.why("It last renewed its lease at %s.", e.when(n.RenewedAt))
	}
	if n.Late {
		e.why("Verdict: %s.", c.evidence(n))
		e.describeLate(c.summary())
		incidents, _ := h.holderHistory(c.holder)
		if e.recall(incidents, ClusterName); e.Incident != nil && !e.Incident.Ongoing && e.Incident.Ended.Before(n.RenewedAt) {
			e.Incident = nil // It was over before this node fell silent.
		}
	}
	if n.Override != "" {
		e.why("An operator has annotated it with %s=%s.", hold.OverrideAnnotation, n.Override)
		e.Commands = append(e.Commands, Command{"To undo that override", h.undoOverride(n.Name)})
	}

	switch {
	case !n.MarkedAt.IsZero():
		e.next("It is Ready again once its kubelet reports. Until then its pods can be evicted, by default from 5 minutes after the mark.")
		return e
	case !n.Late:
		e.next("Nothing, unless it falls silent.")
		return e
	case e.adviseWithoutLeader(c):
	case n.Override == hold.OverrideRelease, c.record.State == hold.StateReleased:
		e.next("It has been released, and goes NotReady unless it renews within the %s.", e.gracePeriod())
		return e
	case n.Override == hold.OverrideKeep:
		e.next("It stays Ready until it renews, or the override is removed.")
	default:
		e.adviseHeld(c, []NodeStatus{n})
	}
	e.suggest("To give it up, and have its pods moved", "release", "--node", n.Name)
	return e
}

func (c *cluster) summary() incident.Summary {
	return incident.Summarize(func(yield func(hold.Standing) bool) {
		for _, n := range c.nodes {
			if (n.worker || n.Late) && !yield(hold.Standing{Name: n.Name, Zone: n.Zone, Late: n.Late}) {
				return
			}
		}
	}, time.Time{})
}

// evidence says what is known of a late node.
func (c *cluster) evidence(n NodeStatus) string {
	switch {
	case n.Verdict != "":
		return string(n.Verdict) + ". " + n.Evidence
	case !n.MarkedAt.IsZero():
		return "NotReady, with no evidence of why"
	case !c.acting:
		return "no evidence, since nobody probes"
	default:
		return "no evidence yet; it shows when the grace period is over"
	}
}

// adviseWithoutLeader reports whether verdicts have no effect now, and then says what does.
func (e *Explanation) adviseWithoutLeader(c *cluster) bool {
	if !c.acting {
		e.why("%s.", sentence(c.absence()))
	}
	switch {
	case c.off():
		e.why("The policy holds nothing: its parameter was deleted or has expired, its binding is missing, or the sentinel only observes.")
		e.next("Kubernetes marks late nodes as it would without holdfast. A writer that is connected, and does not only observe, restores the parameter, and helm upgrade the binding.")
	case c.acting:
		return false
	case !c.policy.until.IsZero():
		e.why("The writers run on the nodes, so they are cut off with them. The death of all nodes looks the same: call a workload, or ask the provider.")
		e.next("The policy keeps late nodes Ready until a writer is back, or until %s. Then they go NotReady.", e.when(c.policy.until))
		// An order replaces the last, so it must reach beyond that.
		left := max(c.policy.until.Sub(e.Time), c.record.HoldUntil.Sub(e.Time))
		e.suggest("If the nodes are alive, and the repair takes longer", "hold", ClusterName, "--for", fmt.Sprintf("%dh", int(left.Hours())+2))
		return true
	default:
		e.next("No verdict changes until a leader is back. Look at the pods of the %s.", c.part)
	}
	e.suggest("To check the installation", "doctor")
	return true
}

// adviseHeld says what becomes of late nodes that are still Ready.
func (e *Explanation) adviseHeld(c *cluster, atRisk []NodeStatus) {
	alive := len(atRisk) - len(slices.DeleteFunc(slices.Clone(atRisk), NodeStatus.alive))
	planned := e.Time.Before(c.record.HoldUntil)
	if alive > 0 {
		e.next("A node that is CutOff is alive, and stays Ready while that is so. Repair its kubelet or the path to the API server, and the hold ends by itself.")
	}
	if c.part == Sentinel {
		e.next("A writer is connected, so the sentinel's maximum hold does not apply.")
	}
	if held, sum := len(c.where(NodeStatus.atRisk)), c.summary(); alive > 0 && !planned && held <= max(1, sum.Nodes/10) && held < sum.Nodes {
		e.next("So few are cut off that each is left to Kubernetes after the partial timeout, by default 5 minutes, unless it has a Service's last endpoint.")
		e.suggest("To put that off", "hold", ClusterName, "--for", "1h")
	}
	switch at := e.ongoing().givesWayAt; {
	case planned:
		e.next("A planned hold keeps late nodes Ready until %s, unless they are found dead.", e.when(c.record.HoldUntil))
	case alive == len(atRisk):
	case !at.IsZero():
		e.next("The hold gives way at %s: late nodes that are not known to be alive then go NotReady.", e.when(at))
		e.suggest("If they are alive, and the repair takes longer", "hold", ClusterName, "--for", "1h")
	case c.record.State == hold.StateHolding, c.record.State == hold.StateResuming:
		e.next("A late node without evidence stays Ready while the hold is total, unless it is found dead.")
	default:
		e.next("When a late node's %s is over, it stays Ready if it answers, and goes NotReady if it does not.", e.gracePeriod())
	}
}
