package admin

import (
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// together is how far apart holds may begin, and still suggest one cause.
const together = time.Minute

func (h *Host) explainTenant(s Snapshot, t TenantRecords) *Explanation {
	s.Tenants = []TenantRecords{t}
	shown := s.status(h.clock.now()).Tenants[0]
	view, _ := s.Leader.View(t.NamespacedName)
	e := h.newExplanation(t.String(), Prober, shown.State, shown.Since)
	incidents, _ := h.proberHistory(s.Leader)
	e.recall(incidents, e.Subject)

	if s.Leader.State != Acting {
		e.why("%s.", sentence(s.Leader.Why))
	}
	switch {
	case shown.Nodes == nil:
	case view.LateNodes != nil:
		e.describeLate(*view.LateNodes)
	default:
		e.describeLate(incident.Summary{Late: view.Late, Nodes: view.Counted})
	}
	if shown.Detail != "" {
		e.why("%s.", sentence(shown.Detail))
	}
	if view.Held && view.Late > view.Marked && shown.Nodes != nil {
		e.why("The prober goes by leases alone, and cannot tell a node that is cut off from a dead one. Call a workload, or ask the provider.")
		if others := heldWith(s.Leader, view); others > 0 {
			e.why("%s held within a minute of this one. Look at what they share.", count(others, "other tenant was", "other tenants were"))
		}
	}
	var lowered []string
	for _, d := range shown.Lowered {
		lowered = append(lowered, d.Kind+"/"+d.Name+" to "+d.RestoresTo)
	}

	e.adviseTenant(shown, view)
	if len(lowered) > 0 {
		e.next("To be restored, in this order: %s.", strings.Join(lowered, ", "))
	}
	return e
}

func heldWith(leader Leader, view status.Tenant) (others int) {
	for _, t := range leader.Report.Tenants {
		if apart := time.Duration(t.Since-view.Since) * time.Second; t.Held && t.Late > 0 && apart.Abs() <= together && (t.Namespace != view.Namespace || t.Name != view.Name) {
			others++
		}
	}
	return others
}

func (e *Explanation) adviseTenant(shown TenantStatus, view status.Tenant) {
	release := func(when string) { e.suggest(when, "release", e.Subject) }
	holdFor := func(when string) { e.suggest(when, "hold", e.Subject, "--for", "1h") }
	doctor := func(when string) { e.suggest(when, "doctor", e.Subject) }
	givesWayAt := e.ongoing().givesWayAt

	if shown.StillRunning {
		e.next("The controller manager marks the late nodes for as long as it runs. Delete its pod in the namespace %s now.", shown.Namespace)
		doctor("To find why it was not stopped")
	}
	switch shown.State {
	case string(hold.StateHolding), string(hold.StatePartial):
		e.next("The hold ends by itself once the nodes renew. If they are alive, leave it, and repair their path to the API server.")
		if !givesWayAt.IsZero() {
			e.next("It gives way at %s: the controller manager runs again, and nodes that are still late go NotReady.", e.when(givesWayAt))
			holdFor("If the nodes are alive, and the repair takes longer")
		}
		release("If the nodes are dead, to have them marked and replaced")
	case string(hold.StateGaveWay):
		e.next("The controller manager runs, so late nodes are NotReady or about to be. What replaces machines stays stopped until they renew or are deleted.")
		release("If the nodes are dead, to have them replaced")
	case string(hold.StateRecovering):
		e.next("The hold ends once no more nodes have returned for a renewal interval. Nothing needs to be done.")
	case string(hold.StatePlanned):
		e.next("The planned hold ends at %s. If the kubelets are cut off then, it goes on as any other.", e.when(shown.HoldUntil))
		holdFor("To move its end")
		release("To end it now")
	case string(hold.StateReleased):
		e.next("An operator released it at %s. It is not protected until its late nodes renew or are deleted.", e.when(shown.ReleasedAt))
		if view.Late > view.Marked {
			e.next("They go NotReady once the controller manager has run for the %s. The prober can take as long again to show that.", e.gracePeriod())
			holdFor("If the release was a mistake")
		} else {
			e.next("They are NotReady. If they are dead, delete or replace them.")
		}
	case status.StateBlind:
		if !givesWayAt.IsZero() {
			e.next("Unless it can be read again, the hold gives way at %s, even if the kubelets are still cut off.", e.when(givesWayAt))
			holdFor("To put that off")
		} else if !view.Held {
			e.next("It is not protected until the prober can read it.")
		}
		doctor("To find what keeps the prober out")
		if view.Held {
			release("If its kubelets reach the API server")
		}
	case status.StateHealthy:
		switch {
		case view.Late > view.Marked:
			e.next("Too few are late for a hold. Kubernetes marks them NotReady after the %s.", e.gracePeriod())
			holdFor("If they are alive, to keep them Ready")
		case view.Marked > 0:
			e.next("Too few were late for a hold, so they were left to Kubernetes, which moves their pods. A hold would not make them Ready again.")
		default:
			e.next("Nothing, unless enough nodes fall silent for a hold.")
			holdFor("Before work on the kubelets' network")
		}
	case stateUnknown, stateUnenrolled:
		e.next("It is not protected, and whatever is scaled down may stay so.")
		doctor("To find out why")
		if len(shown.Lowered) > 0 {
			release("If its kubelets reach the API server, to restore the dependents")
		}
	case stateInactive:
		e.next("The prober leaves it alone until it is active again.")
	case status.StateWaiting:
		e.next("The prober gives a verdict once it has seen the nodes renew.")
	default:
		e.next("The prober restores the dependents, each level when the one before is ready.")
	}
	if view.Failure != "" {
		release("To restore the dependents with your own permissions")
	}
}

// sentence begins text with a capital, unless it begins with a word that may be a name.
func sentence(text string) string {
	for _, word := range []string{"a", "the", "no", "it", "its", "cannot"} {
		if strings.HasPrefix(text, word+" ") {
			return strings.ToUpper(text[:1]) + text[1:]
		}
	}
	return text
}
