package prober

import (
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func TestActuatorGoals(t *testing.T) {
	var (
		none, inspect, cleanUp = goal{}, goal{action: actionInspect}, goal{action: actionCleanUp}
		scaleDown, keep        = goal{action: actionScaleDown}, goal{action: actionScaleDown, keepOnly: true}
		giveWay, keepGivingWay = goal{action: actionGiveWay}, goal{action: actionGiveWay, keepOnly: true}
		settle, restore        = goal{action: actionSettle}, goal{action: actionRestore}
	)
	type step struct {
		phase hold.Phase
		while string // words
		want  goal
	}
	for name, steps := range map[string][]step{
		"a whole hold": {
			{hold.Unknown, "", inspect},
			{hold.Unknown, "finished", none},
			{hold.Steady, "", cleanUp},
			{hold.Total, "", scaleDown},
			{hold.Total, "blind", scaleDown},
			{hold.Recovering, "", scaleDown},
			{hold.Steady, "settling", settle},
			{hold.Steady, "", restore},
			{hold.Steady, "blind", none},
			{hold.Steady, "", restore},
			{hold.Steady, "finished settling", cleanUp},
		},
		"giving way": {
			{hold.Partial, "finished", scaleDown},
			{hold.GaveWay, "givesWay", giveWay},
			{hold.GaveWay, "givesWay blind", giveWay},
			{hold.Recovering, "", keep},
			{hold.Recovering, "", keep},
			{hold.Total, "", scaleDown},
		},
		"the nodes were marked before the hold": {
			{hold.Total, "finished givesWay", giveWay},
			{hold.Total, "", scaleDown},
		},
		"taking over a half-restored tenant scales down nothing new": {
			{hold.Recovering, "finished", keep},
			{hold.Recovering, "blind", keep},
			{hold.Recovering, "givesWay", keepGivingWay},
			{hold.Recovering, "blind givesWay", keepGivingWay},
			{hold.Steady, "", restore},
		},
		"a blind hold that gives way stops what deletes machines, whoever began it": {
			{hold.Recovering, "finished blind", keep},
			{hold.Recovering, "blind givesWay", giveWay},
			{hold.Steady, "", restore},
		},
		"overrides apply even while blind": {
			{hold.Steady, "finished", cleanUp},
			{hold.Total, "planned blind givesWay", scaleDown},
			{hold.Total, "released blind", restore},
		},
		"a new leader restores what a release has left": {
			{hold.Total, "released blind", inspect},
			{hold.Total, "finished found released", restore},
			{hold.Steady, "finished", cleanUp},
			{hold.Total, "released blind", cleanUp},
		},
		"a new leader starts with an inspection": {
			{hold.Total, "finished", scaleDown},
			{hold.Total, "standby", none},
			{hold.Steady, "", inspect},
			{hold.Total, "", goal{action: actionInspect, hurried: true}},
			{hold.Total, "finished", scaleDown},
		},
		"without the Secret, what holdfast release restores stays up": {
			{hold.Total, "finished", scaleDown},
			{hold.Total, "blind secretGone", keep},
			{hold.Unknown, "blind secretGone", restore},
		},
	} {
		a := newActuator(new(dependent.Set), nil)
		for i, s := range steps {
			is := func(word string) bool { return strings.Contains(s.while, word) }
			if is("finished") {
				a.finish(dependent.Inspection{Held: is("found")}, time.Time{})
			}
			a.goal = a.next(situation{
				Verdict: hold.Verdict{
					Phase: s.phase, Blind: is("blind"), Planned: is("planned"), Released: is("released"), GivesWay: is("givesWay"), Settling: is("settling"),
				},
				acting: !is("standby"), secretGone: is("secretGone"),
			})
			if a.goal != s.want {
				t.Errorf("%s, step %d: goal %+v, want %+v", name, i, a.goal, s.want)
			}
		}
	}
}
