package prober

import (
	"errors"
	"testing"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

func TestRestoreFailing(t *testing.T) {
	registry := prometheus.NewRegistry()
	r := newReporter(&Prober{
		metrics: newMetrics(Options{Runtime: daemon.Runtime{Registerer: registry, Elector: election.Unopposed(types.NamespacedName{})}}),
		events:  &events{queue: make(chan event, eventQueueSize)},
	}, logr.Discard(), tenant.Tenant{})
	r.leading = true
	start := func(g goal) func() { return func() { r.setGoal(g) } }
	refuseUp := func() { r.Problem("kcm", dependent.RestoreError{Err: errors.New("denied")}) }

	for _, step := range []struct {
		what string
		do   func()
		want float64
	}{
		{"a hold gives way", start(goalGiveWay), 0},
		{"a later level cannot be lowered", func() { r.Problem("mcm", errors.New("denied")) }, 0},
		{"the first level cannot be restored", refuseUp, 1},
		{"the next look", start(goalGiveWay), 1},
		{"blindness", start(goalKeep), 1},
		{"the first level is restored", r.gaveWay, 0},
		{"the hold ends", start(goalRestore), 0},
		{"a dependent cannot be restored", refuseUp, 1},
		{"blindness again", start(goalNone), 1},
		{"a relapse", start(goalScaleDown), 0},
		{"the next restoring fails", refuseUp, 1},
		{"it is done", start(goalCleanUp), 0},
	} {
		step.do()
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		got := -1.0
		for _, family := range families {
			if family.GetName() == "holdfast_prober_tenant_restore_failing" {
				got = family.GetMetric()[0].GetGauge().GetValue()
			}
		}
		if got != step.want {
			t.Errorf("after %q the gauge is %v, want %v", step.what, got, step.want)
		}
	}
}
