package prober

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func TestActuatorGoals(t *testing.T) {
	const standby, blind, finished = "standby", "blind", "finished"
	const planned, released, foundReleased = "planned and blind", "released and blind", "a released hold was found"
	type step struct {
		phase hold.Phase
		while string
		want  goal
	}
	for name, steps := range map[string][]step{
		"a whole hold": {
			{hold.Unknown, "", goalInspect},
			{hold.Unknown, finished, goalNone},
			{hold.Steady, "", goalCleanUp},
			{hold.Total, "", goalScaleDown},
			{hold.Total, blind, goalScaleDown},
			{hold.Recovering, "", goalScaleDown},
			{hold.Steady, "", goalRestore},
			{hold.Steady, blind, goalNone},
			{hold.Steady, "", goalRestore},
			{hold.Steady, finished, goalCleanUp},
		},
		"giving way": {
			{hold.Partial, finished, goalScaleDown},
			{hold.GaveWay, "", goalGiveWay},
			{hold.GaveWay, blind, goalKeep},
			{hold.Recovering, "", goalKeep},
			{hold.Total, "", goalScaleDown},
		},
		"taking over a half-restored tenant scales down nothing new": {
			{hold.Recovering, finished, goalKeep},
			{hold.Steady, "", goalRestore},
		},
		"overrides apply even while blind": {
			{hold.Steady, finished, goalCleanUp},
			{hold.Total, planned, goalScaleDown},
			{hold.Total, released, goalRestore},
		},
		"a new leader restores what a release has left": {
			{hold.Total, released, goalInspect},
			{hold.Total, foundReleased, goalRestore},
			{hold.Steady, finished, goalCleanUp},
			{hold.Total, released, goalCleanUp},
		},
		"a new leader starts with an inspection": {
			{hold.Total, finished, goalScaleDown},
			{hold.Total, standby, goalNone},
			{hold.Steady, "", goalInspect},
			{hold.Total, finished, goalScaleDown},
		},
	} {
		a := newActuator(nil, nil)
		for i, s := range steps {
			if s.while == finished || s.while == foundReleased {
				a.finish(dependent.Inspection{Held: s.while == foundReleased})
			}
			a.goal = a.next(hold.Verdict{
				Phase:    s.phase,
				Blind:    s.while == blind || s.while == planned || s.while == released,
				Planned:  s.while == planned,
				Released: s.while == released || s.while == foundReleased,
			}, s.while != standby)
			if a.goal != s.want {
				t.Errorf("%s, step %d: goal %d, want %d", name, i, a.goal, s.want)
			}
		}
	}
}
