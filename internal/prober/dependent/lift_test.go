package dependent_test

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func pauseGivesNoWay(f *fixture) {
	f.widget("check", `{}`)
	s, hold := f.set("a", paused("check", "a.org/paused", `""`, 0, 0)), holdFor(forever)
	f.scaleDownUntil(s, hold, "check paused")

	stop := f.background(func(ctx context.Context) { s.GiveWay(ctx, hold, func() { f.note("/way", "given") }) })
	f.stallsAt("check paused", "way given")
	stop()
	if got := s.Inspect(f.Context()); !got.Held || got.GaveWay {
		f.Errorf("the inspection is %+v", got)
	}
}

// lifted returns a pause that is lifted for a second in every four, and a hold that
// is old enough for that.
func lifted(name string) (dependent.Dependent, dependent.Hold) {
	d, hold := paused(name, "spec.upkeep.pause", "true", 0, 1), holdFor(forever)
	d.LiftEvery, hold.Grace, hold.Since = 4*time.Second, time.Minute, hold.Since.Add(-time.Hour)
	return d, hold
}

// awaitSteps waits until these have been taken in this order, among others.
func (f *fixture) awaitSteps(steps ...string) {
	f.Helper()
	f.await(strings.Join(steps, ", "), func() bool {
		left := steps
		scaled, _ := f.seen()
		for _, step := range scaled {
			if len(left) > 0 && step == left[0] {
				left = left[1:]
			}
		}
		return len(left) == 0
	})
}

func pauseLifted(f *fixture) {
	cluster := f.widget("cluster", `{}`)
	f.widget("check", `{}`)
	f.create("kcm", 2, nil)
	d, hold := lifted("cluster")
	s := f.set("a", d, paused("check", "a.org/paused", `""`, 0, 1), deployment("kcm", 1, 0))

	stop := f.scaleDown(s, hold)
	f.awaitSteps("kcm 2>0")
	cluster.await(`\"lifted\":true`)
	f.patch("kcm", `{"spec":{"replicas":1}}`) // as the operator does
	f.awaitSteps("kcm 2>0", "kcm 1>0")
	f.awaitSteps("cluster paused", "cluster resumed", "cluster paused", "cluster resumed")
	stop()
	if scaled, _ := f.seen(); slices.Contains(scaled, "check resumed") || slices.Contains(scaled, "kcm 0>2") {
		f.Errorf("more than the one pause was lifted: %q", scaled)
	}

	s.Restore(f.Context())
	cluster.expect(`{}`)
	f.awaitSteps("kcm 0>2")
	f.expectNoFailure()
}

// pauseLiftedAtTakeover has a leader die during a lift, and the next be blind.
func pauseLiftedAtTakeover(f *fixture) {
	const theirPause = `{"spec":{"upkeep":{"pause":true}}}`
	const record = `{"metadata":{"labels":{"of":"a","holdfast.dev/paused":"pause-lifted-takeover"},"annotations":{"holdfast.dev/pause":` +
		`"{\"version\":1,\"apiVersion\":\"example.org/v1\",\"kind\":\"Widget\",\"level\":1,\"delay\":\"0s\",\"timeout\":\"30s\",\"tenant\":\"a\",` +
		`\"since\":\"2020-01-01T00:00:00Z\",\"field\":\"spec.upkeep.pause\",\"value\":true,\"parents\":2,\"lifted\":true}"}}}`
	ours, theirs := f.widget("ours", record), f.widget("theirs", record)
	theirs.patch(theirPause)
	d, hold := lifted("")
	d.Selector = "of=$(TENANT)"
	s := f.set("a", d)

	stop := f.scaleDown(s, keeping(hold))
	f.awaitSteps("ours paused", "ours resumed", "ours paused")
	stop()
	s.Restore(f.Context())
	ours.expect(`{"metadata":{"labels":{"of":"a"}}}`)
	theirs.expect(`{"metadata":{"labels":{"of":"a"}},` + theirPause[1:])
	f.expectNoFailure()
}
