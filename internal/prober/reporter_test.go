package prober

import (
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func TestRestoreFailing(t *testing.T) {
	p := testProber(fakeHost(nil), daemon.Runtime{Elector: election.Unopposed(types.NamespacedName{})})
	r := newReporter(p, logr.Discard(), tenant.Tenant{})
	r.leading = true
	aimAt := func(a action) func() { return func() { r.setGoal(goal{action: a}) } }
	refuseUp := func() { r.Problem("kcm", dependent.RestoreError{Err: errors.New("denied")}) }

	for _, step := range []struct {
		what string
		do   func()
		want float64
	}{
		{"a hold gives way", aimAt(actionGiveWay), 0},
		{"a later level cannot be scaled down", func() { r.Problem("mcm", errors.New("denied")) }, 0},
		{"the first level cannot be restored", refuseUp, 1},
		{"the next probe", aimAt(actionGiveWay), 1},
		{"blindness", func() { r.setGoal(goal{action: actionScaleDown, keepOnly: true}) }, 1},
		{"the first level is restored", r.restoredPart, 0},
		{"the hold ends", aimAt(actionRestore), 0},
		{"a dependent cannot be restored", refuseUp, 1},
		{"blindness again", aimAt(actionNone), 1},
		{"a relapse", aimAt(actionScaleDown), 0},
		{"the next restoring fails", refuseUp, 1},
		{"it is done", aimAt(actionCleanUp), 0},
	} {
		step.do()
		if got := r.metrics.failing.get(); got != step.want {
			t.Errorf("after %q the gauge is %v, want %v", step.what, got, step.want)
		}
	}
}
