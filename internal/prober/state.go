package prober

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// state is a tenant's condition as metrics, logs and Events show it.
type state struct {
	label     string // in metrics and logs
	reason    string // of Events
	eventType string
	// quiet states need no Event from a leader that finds them on taking over.
	quiet bool
}

var (
	stateInactive   = state{status.StateInactive, "Inactive", corev1.EventTypeNormal, true}
	stateWaiting    = state{status.StateWaiting, "Waiting", corev1.EventTypeNormal, true}
	stateHealthy    = state{status.StateHealthy, "Healthy", corev1.EventTypeNormal, true}
	stateBlind      = state{status.StateBlind, "Blind", corev1.EventTypeWarning, false}
	stateHolding    = state{string(hold.StateHolding), "Holding", corev1.EventTypeWarning, false}
	statePartial    = state{string(hold.StatePartial), "PartialHold", corev1.EventTypeWarning, false}
	stateGaveWay    = state{string(hold.StateGaveWay), "GaveWay", corev1.EventTypeWarning, false}
	stateRecovering = state{string(hold.StateRecovering), "Recovering", corev1.EventTypeNormal, false}
	stateRestoring  = state{"restoring", "Restoring", corev1.EventTypeNormal, false}
	statePlanned    = state{string(hold.StatePlanned), "PlannedHold", corev1.EventTypeWarning, false}
	stateReleased   = state{string(hold.StateReleased), "Released", corev1.EventTypeWarning, false}

	states = []state{
		stateInactive, stateWaiting, stateHealthy, stateBlind,
		stateHolding, statePartial, stateGaveWay, stateRecovering, stateRestoring, statePlanned, stateReleased,
	}
	verdictStates = map[hold.State]state{
		hold.StateSteady: stateHealthy, hold.StateHolding: stateHolding, hold.StatePartial: statePartial, hold.StateGaveWay: stateGaveWay,
		hold.StateRecovering: stateRecovering, hold.StatePlanned: statePlanned, hold.StateReleased: stateReleased,
	}
)

func stateOf(v hold.Verdict, a action) state {
	switch {
	case !v.Held() && !v.Released && a == actionRestore: // while blind, too, if the Secret has gone
		return stateRestoring
	case v.Blind:
		return stateBlind
	case a == actionLeave:
		return stateInactive
	case !v.Planned && !v.Released && (v.Phase == hold.Unknown || v.SeenAt.IsZero()):
		return stateWaiting
	case !v.Held() && (a == actionRestore || a == actionSettle):
		return stateRestoring
	case v.GivesWay && !v.Planned && v.Phase != hold.Recovering:
		return stateGaveWay
	default:
		return verdictStates[v.State()]
	}
}

// explain gives the numbers behind a state that a verdict has led to.
func explain(s state, v hold.Verdict, t tenant.Tenant, blindness error) string {
	numbers := fmt.Sprintf("%d of %d counted nodes are late", v.Late, v.Counted)
	switch s {
	case stateWaiting:
		if v.Late > 0 {
			return numbers + ", but no renewal has been seen yet; waiting in case the kubelets only renew slowly"
		}
		return "the first look is under way"
	case stateInactive:
		return "every Node was deleted during the hold, as in hibernation; nothing is restored until a node joins, or holdfast release"
	case stateBlind:
		if v.Reconnecting {
			return fmt.Sprintf("%s, but the API server has only just returned; kubelets get %v to reconnect", numbers, v.Renewal)
		}
		cause := fmt.Sprintf("the API server gave no answer for %v", v.Renewal)
		if blindness != nil {
			cause = blindness.Error()
		}
		switch {
		case v.Released:
			return cause + "; the hold has been released by order"
		case v.Held() && t.SecretGone:
			return cause + "; the hold stands for the partial timeout, and then the dependents are restored"
		case v.GivesWay:
			return cause + "; the hold has given way, and only the dependents with restoreOnGiveWay are restored"
		case v.Held():
			return cause + "; the hold stands until the tenant can be read"
		default:
			return cause + "; nothing is lowered or restored until the tenant can be read"
		}
	case stateHolding:
		if left := time.Until(v.ScaleDownBy); left > 0 {
			return fmt.Sprintf("%s; lowering the dependents, within %v", numbers, left.Round(100*time.Millisecond))
		}
		return numbers + "; lowering the dependents at once"
	case statePartial:
		return numbers + ", and the others renew; the hold is partial"
	case stateGaveWay:
		if v.Phase != hold.GaveWay {
			return numbers + ", and are NotReady already; restoring only the dependents with restoreOnGiveWay"
		}
		return numbers + ", and may have really died; restoring only the dependents with restoreOnGiveWay"
	case stateRecovering:
		return numbers + "; the hold stands until that has been steady"
	case stateRestoring:
		if t.SecretGone {
			return "the Secret has gone; the hold is released, restoring the dependents"
		} else if v.Settling {
			return numbers + "; the hold is released, restoring the first level, and the others when the nodes are Ready and stay so"
		}
		return numbers + "; the hold is released, restoring the dependents"
	case statePlanned:
		return "held by order until " + t.Overrides.HoldUntil.UTC().Format(time.RFC3339)
	case stateReleased:
		return numbers + "; released by order, and not protected until the tenant has recovered"
	default:
		return numbers
	}
}
