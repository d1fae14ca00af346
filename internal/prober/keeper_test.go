package prober

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/dependent"
	"github.com/holdfast-k8s/holdfast/internal/heartbeat"
)

func TestKeeperGoals(t *testing.T) {
	const standby, blind, finished = "standby", "blind", "finished"
	const planned, released, foundReleased = "planned and blind", "released and blind", "a released hold was found"
	type step struct {
		phase heartbeat.Phase
		while string
		want  goal
	}
	for name, steps := range map[string][]step{
		"a whole hold": {
			{heartbeat.Unknown, "", goalInspect},
			{heartbeat.Unknown, finished, goalNone},
			{heartbeat.Steady, "", goalTidy},
			{heartbeat.Total, "", goalLower},
			{heartbeat.Total, blind, goalLower},
			{heartbeat.Recovering, "", goalLower},
			{heartbeat.Steady, "", goalRestore},
			{heartbeat.Steady, blind, goalNone},
			{heartbeat.Steady, "", goalRestore},
			{heartbeat.Steady, finished, goalTidy},
		},
		"giving way": {
			{heartbeat.Partial, finished, goalLower},
			{heartbeat.GaveWay, "", goalGiveWay},
			{heartbeat.GaveWay, blind, goalKeep},
			{heartbeat.Recovering, "", goalKeep},
			{heartbeat.Total, "", goalLower},
		},
		"taking over a half-restored tenant lowers nothing new": {
			{heartbeat.Recovering, finished, goalKeep},
			{heartbeat.Steady, "", goalRestore},
		},
		"orders are carried out even while blind": {
			{heartbeat.Steady, finished, goalTidy},
			{heartbeat.Total, planned, goalLower},
			{heartbeat.Total, released, goalRestore},
		},
		"a new leader restores what a release has left": {
			{heartbeat.Total, released, goalInspect},
			{heartbeat.Total, foundReleased, goalRestore},
			{heartbeat.Steady, finished, goalTidy},
			{heartbeat.Total, released, goalTidy},
		},
		"a new term starts with an inspection": {
			{heartbeat.Total, finished, goalLower},
			{heartbeat.Total, standby, goalNone},
			{heartbeat.Steady, "", goalInspect},
			{heartbeat.Total, finished, goalLower},
		},
	} {
		k := newKeeper(nil, nil)
		for i, s := range steps {
			if s.while == finished || s.while == foundReleased {
				k.finish(dependent.Finding{Held: s.while == foundReleased})
			}
			k.goal = k.next(heartbeat.Verdict{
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
