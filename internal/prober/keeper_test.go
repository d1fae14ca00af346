package prober

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func TestKeeperGoals(t *testing.T) {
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
			{hold.Steady, "", goalTidy},
			{hold.Total, "", goalLower},
			{hold.Total, blind, goalLower},
			{hold.Recovering, "", goalLower},
			{hold.Steady, "", goalRestore},
			{hold.Steady, blind, goalNone},
			{hold.Steady, "", goalRestore},
			{hold.Steady, finished, goalTidy},
		},
		"giving way": {
			{hold.Partial, finished, goalLower},
			{hold.GaveWay, "", goalGiveWay},
			{hold.GaveWay, blind, goalKeep},
			{hold.Recovering, "", goalKeep},
			{hold.Total, "", goalLower},
		},
		"taking over a half-restored tenant lowers nothing new": {
			{hold.Recovering, finished, goalKeep},
			{hold.Steady, "", goalRestore},
		},
		"orders are carried out even while blind": {
			{hold.Steady, finished, goalTidy},
			{hold.Total, planned, goalLower},
			{hold.Total, released, goalRestore},
		},
		"a new leader restores what a release has left": {
			{hold.Total, released, goalInspect},
			{hold.Total, foundReleased, goalRestore},
			{hold.Steady, finished, goalTidy},
			{hold.Total, released, goalTidy},
		},
		"a new term starts with an inspection": {
			{hold.Total, finished, goalLower},
			{hold.Total, standby, goalNone},
			{hold.Steady, "", goalInspect},
			{hold.Total, finished, goalLower},
		},
	} {
		k := newKeeper(nil, nil)
		for i, s := range steps {
			if s.while == finished || s.while == foundReleased {
				k.finish(dependent.Finding{Held: s.while == foundReleased})
			}
			k.goal = k.next(hold.Verdict{
				Phase:    s.phase,
				Blind:    s.while == blind || s.while == planned || s.while == released,
				Planned:  s.while == planned,
				Released: s.while == released || s.while == foundReleased,
			}, s.while != standby)
			if k.goal != s.want {
				t.Errorf("%s, step %d: goal %d, want %d", name, i, k.goal, s.want)
			}
		}
	}
}
