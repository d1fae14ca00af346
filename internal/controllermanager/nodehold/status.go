package nodehold

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// status is the outcome of a review.
type status struct {
	hold.Verdict
	grace    time.Duration // as configured, or raised
	resuming bool          // the hold is the last leader's, and not yet confirmed
	released bool          // by an operator

	// Of the late nodes that are not marked, those that are held, and those that
	// the witness has let go. marked is the number of workers that are.
	spared, dead, marked int

	election types.UID
}

// state is a status as operators see it.
type state string

const (
	stateSteady     state = "steady"
	stateResuming   state = "resuming"
	stateHolding    state = "holding"
	statePartial    state = "partial"
	stateGaveWay    state = "gave_way"
	stateRecovering state = "recovering"
	stateReleased   state = "released"
)

var states = []state{stateSteady, stateResuming, stateHolding, statePartial, stateGaveWay, stateRecovering, stateReleased}

func (s status) state() state {
	switch {
	case s.released:
		return stateReleased
	case s.resuming:
		return stateResuming
	case s.Phase == hold.Total:
		return stateHolding
	case s.Phase == hold.Partial:
		return statePartial
	case s.Phase == hold.GaveWay:
		return stateGaveWay
	case s.Phase == hold.Recovering:
		return stateRecovering
	default:
		return stateSteady
	}
}

// suspendsEvictions is true while evicted pods would have nowhere to start, or
// their nodes may be about to return.
func (s status) suspendsEvictions() bool {
	return !s.released && (s.Phase == hold.Total || s.Phase == hold.Recovering)
}
