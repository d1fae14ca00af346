package sentinel

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestCommands(t *testing.T) {
	r, _ := newRig(t)
	names := r.Nodes.Names()
	r.Eventually("a healthy cluster", r.Says("status", 0, `^- +cluster +healthy .* 0/4 .*by the sentinel`))

	r.Must(r.Nodes.Cut(names[:3]...))
	r.Eventually("the verdicts of a connected writer", r.NotReady(0),
		r.Says("status", 0, `^- +cluster +partial .* 3/4 .*held nodes: 3`),
		r.Says("explain "+names[0], 0, "held", "Verdict: CutOff", "maximum hold does not apply"),
		r.Says("explain", 0, "!release cluster", "a node that still serves"))
	r.HealAll()
	r.Eventually("the hold in the history", r.Says("status", 0, "healthy .* 0/4"), r.Says("incidents", 0, `cluster +sentinel .* 3/4 `), r.sentinel.CheckAtRest)

	r.CutAll()
	r.Eventually("the policy alone to hold",
		r.Says("status", 0, `^- +cluster +holding .* 4/4 .*no writer is connected`),
		r.Says("explain", 0, "holdfast hold cluster", "holdfast release cluster"))
	r.Now(r.Says("hold cluster --for 3h", 0, "the policy alone holds"))
	r.Throughout(labtest.Grace, "the nodes to stay Ready", r.NotReady(0))
	r.Now(r.Says("release cluster", 0, "4 nodes are late and still Ready", "^cluster released"))
	r.Eventually("the release to take effect", r.NotReady(4), r.Says("status", 0, `^- +cluster +inactive`))
}
