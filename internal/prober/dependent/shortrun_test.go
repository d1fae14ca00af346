package dependent_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

// runUntil starts a short run at once, and ends it when the function returns.
type runUntil func(context.Context)

func (runUntil) AwaitStart(context.Context)                  {}
func (f runUntil) AwaitEnd(ctx context.Context, _ time.Time) { f(ctx) }

func controllerManager(name string) dependent.Dependent {
	d := deployment(name, 1, 0)
	d.RestoreOnGiveWay = true
	return d
}

func longHold() dependent.Hold {
	hold := holdFor(0)
	hold.Grace = forever
	return hold
}

// ownHost keeps the stops and runs of other tests from deciding whether a run is admitted.
func (f *fixture) ownHost() {
	f.host = f.hostThrough(func(r *http.Request, next http.RoundTripper) (*http.Response, error) { return next.RoundTrip(r) })
}

func shortRunNeedsANewProcess(f *fixture) {
	f.ownHost()
	f.create("kcm", 2, nil)
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Stop: host.Never})
	s := f.set("a", controllerManager("kcm"))
	f.background(func(ctx context.Context) { s.ShortRun(ctx, longHold(), runUntil(func(context.Context) {})) })
	f.stallsAt("kcm 2>0")
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{})
	f.awaitScaled("kcm 2>0", "kcm 0>2", "kcm 2>0")
	f.expectNoFailure()
}

func shortRunOnASlowHost(f *fixture) {
	f.ownHost()
	f.create("kcm", 2, nil)
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Stop: time.Second})
	hold := longHold()
	hold.Grace = 2 * time.Second
	f.set("a", controllerManager("kcm")).ShortRun(f.Context(), hold, runUntil(func(context.Context) {}))
	f.awaitFailure("has not been seen to stop a controller manager within 500ms")
	f.awaitScaled("kcm 2>0")
}

// shortRunCrashes has a process die after each write of a run of a kind that takes two
// writes each way. The next one must find the hold, end the run, and restore the count.
func shortRunCrashes(f *fixture) {
	const original, writes = `{"spec":{"size":3}}`, 4
	w := f.widget("kcm", original)
	d := controllerManager("kcm")
	d.Kind = custom.WithKind("Widget") // Nothing makes it ready, so no restore is waited for.
	next := f.set("a", d)
	scaleDown := func(hold dependent.Hold) {
		defer f.scaleDown(next, hold)()
		f.await("kcm to be at zero, and in no run", func() bool {
			return strings.Contains(w.content(), `"size":0`) && !strings.Contains(w.content(), `"holdfast.dev/short-run"`)
		})
	}

	for crash := range int32(writes) {
		hold := longHold()
		scaleDown(hold)
		ctx, die := context.WithCancel(f.Context())
		var written atomic.Int32
		f.intercepted(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(r)
			if err != nil || response.StatusCode != http.StatusOK || written.Add(1) <= crash {
				return response, err
			}
			die()
			response.Body.Close()
			return nil, ctx.Err()
		}, d).ShortRun(ctx, hold, runUntil(func(context.Context) {}))
		if die(); written.Load() != crash+1 {
			f.Fatalf("the run made %d writes, want a crash after %d", written.Load(), crash+1)
		}

		if got := next.Inspect(f.Context()); !got.Held || got.GaveWay || got.LastRun.IsZero() {
			f.Errorf("after write %d, found %+v", crash+1, got)
		}
		hold.Since = hold.Since.Add(time.Minute) // as for a leader whose inspection timed out
		scaleDown(keeping(hold))
		stop := f.background(next.Restore)
		w.await(original)
		stop()
	}
}

func settle(f *fixture) {
	f.create("scheduler", 1, nil)
	f.create("machine-controller", 1, nil)
	f.create("later", 1, nil)
	s, hold := f.set("a", deployment("scheduler", 0, 0), deployment("machine-controller", 1, 0), deployment("later", 2, 1)), holdFor(forever)
	down := []string{"scheduler 1>0", "machine-controller 1>0", "later 1>0"}
	f.scaleDownUntil(s, hold, down...)
	f.background(func(ctx context.Context) { s.Settle(ctx, hold, func() { f.note("/level", "up") }) })
	f.stallsAt(append(down, "scheduler 0>1", "level up")...)
}

func pausedObjectDeleted(f *fixture) {
	const finalized = `{"metadata":{"finalizers":["example.org/cleanup"]}}`
	cluster, check := f.widget("cluster", finalized), f.widget("check", finalized)
	f.create("mcm", 2, nil)
	operator := paused("cluster", "spec.pause", "true", 0, 2)
	operator.LiftEvery = forever
	f.scaleDown(f.set("a", operator, paused("check", "a.org/paused", `""`, 1, 1), deployment("mcm", 2, 0)), holdFor(forever))
	f.awaitScaled("cluster paused", "check paused", "mcm 2>0")

	labtest.Must(f, check.client.Delete(f.Context(), check.name, metav1.DeleteOptions{}))
	f.stallsAt("cluster paused", "check paused", "mcm 2>0", "check resumed")
	labtest.Must(f, cluster.client.Delete(f.Context(), cluster.name, metav1.DeleteOptions{}))
	f.awaitSteps("cluster resumed")
	f.awaitSteps("mcm 0>2")
	check.expect(`{}`)
	cluster.expect(`{}`)
	f.expectNoRecord("mcm")
	f.expectNoFailure()
}

func recordedTenants(f *fixture) {
	f.create("a-kcm", 1, nil)
	f.widget("check", `{}`)
	dependents := []dependent.Dependent{deployment("$(TENANT)-kcm", 0, 0), paused("check", "a.org/paused", `""`, 0, 1)}
	f.scaleDownUntil(f.set("a", dependents[0]), holdFor(forever), "a-kcm 1>0")
	f.scaleDownUntil(f.set("b", dependents[1]), holdFor(forever), "a-kcm 1>0", "check paused")

	got, err := f.host.RecordedTenants(f.Context(), dependents)
	if err != nil || !got.HasAll(f.tenant("a"), f.tenant("b")) {
		f.Errorf("found %v, %v", got, err)
	}
}
