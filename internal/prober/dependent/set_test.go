package dependent_test

import (
	"context"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func TestSet(t *testing.T) {
	cluster, err := host.StartLight(t.Context(), labtest.New(t), "host")
	labtest.Must(t, err)
	labtest.Must(t, cluster.Apply(t.Context(), crds))
	h, err := dependent.NewHost(cluster.Config())
	labtest.Must(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { h.Run(t.Context()) })
	t.Cleanup(wg.Wait)

	for name, test := range map[string]func(*fixture){
		"levels-wait":           levelsWait,
		"deadline-ends-waiting": deadlineEndsWaiting,
		"timeout-ends-waiting":  timeoutEndsWaiting,
		"delays":                delays,
		"absent":                absent,
		"not-ours":              notOurs,
		"scaled-up-in-hold":     scaledUpDuringHold,
		"dependency-watchdog":   dependencyWatchdog,
		"leftovers":             leftovers,
		"give-way":              giveWay,
		"shared-namespace":      sharedNamespace,
		"keep":                  keep,
		"interrupted-delay":     interruptedDelay,
		"stranded":              stranded,
		"rate-limit":            rateLimit,
		"watches-end":           watchesEnd,
		"settle":                settle,
		"recorded-tenants":      recordedTenants,
		"run-new-process":       shortRunNeedsANewProcess,
		"run-slow-host":         shortRunOnASlowHost,
		"run-crashes":           shortRunCrashes,

		"pause-puts-back":       pausePutsBack,
		"pause-by-selector":     pauseBySelector,
		"pause-changed":         pauseChangedDuringHold,
		"pause-rewritten":       pauseRewritten,
		"pause-goes-first":      pauseGoesFirst,
		"pause-fails":           pauseFails,
		"pause-outside":         pauseOutside,
		"pause-gives-no-way":    pauseGivesNoWay,
		"pause-lifted":          pauseLifted,
		"pause-lifted-takeover": pauseLiftedAtTakeover,
		"pause-deleted":         pausedObjectDeleted,
		"pause-stored":          pauseStored,
		"crash-at-every-write":  crashAtEveryWrite,
		"find":                  find,
		"find-old-records":      findOldRecords,
		"find-forged":           findForged,
		"find-many":             findMany,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			labtest.Must(t, cluster.EnsureNamespace(t.Context(), name))
			test(&fixture{T: t, cluster: cluster, host: h, namespace: name, scaledAt: map[string]time.Time{}})
		})
	}
}

func levelsWait(f *fixture) {
	f.create("kcm", 2, nil)
	f.create("mcm", 3, nil)
	s := f.set("a", deployment("kcm", 5, 0), deployment("mcm", 0, 1))

	f.cluster.SetPace(f.namespace, "mcm", host.Pace{Stop: host.Never})
	stop := f.scaleDown(s, holdFor(forever))
	f.stallsAt("mcm 3>0")
	f.cluster.SetPace(f.namespace, "mcm", host.Pace{})
	f.awaitScaled("mcm 3>0", "kcm 2>0")
	f.awaitReady("kcm", 0)
	stop()

	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Start: host.Never})
	f.background(s.Restore)
	f.stallsAt("mcm 3>0", "kcm 2>0", "kcm 0>2")
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{})
	f.awaitScaled("mcm 3>0", "kcm 2>0", "kcm 0>2", "mcm 0>3")
	f.expectNoRecord("kcm", "mcm")
	f.expectNoFailure()
}

func deadlineEndsWaiting(f *fixture) {
	f.create("kcm", 1, nil)
	f.create("mcm", 1, nil)
	f.cluster.SetPace(f.namespace, "mcm", host.Pace{Stop: host.Never})
	kcm := deployment("kcm", 1, 0)
	kcm.Down.Delay = forever

	hold := holdFor(time.Second)
	f.scaleDown(f.set("a", kcm, deployment("mcm", 0, 1)), hold)
	f.await("both to be scaled down", func() bool { scaled, _ := f.seen(); return len(scaled) == 2 })
	if f.scaledAt["kcm 1>0"].Before(hold.Deadline) {
		f.Error("the second level did not wait for the deadline")
	}
}

func timeoutEndsWaiting(f *fixture) {
	f.create("kcm", 1, nil)
	f.create("mcm", 1, nil)
	f.cluster.SetPace(f.namespace, "mcm", host.Pace{Stop: host.Never})
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Start: host.Never})
	kcm, mcm := deployment("kcm", 1, 0), deployment("mcm", 0, 1)
	kcm.Up.Timeout, mcm.Down.Timeout = 3*time.Second, 3*time.Second
	s := f.set("a", kcm, mcm)

	stop := f.scaleDown(s, holdFor(forever))
	f.awaitScaled("mcm 1>0", "kcm 1>0")
	f.awaitFailure("Deployment/mcm: lowering: still has 1 ready after 3s")
	f.awaitReady("kcm", 0)
	stop()

	s.Restore(f.Context())
	f.awaitScaled("mcm 1>0", "kcm 1>0", "kcm 0>1", "mcm 0>1")
	f.awaitFailure("Deployment/kcm: restoring: has no ready replica after 3s")
}

func delays(f *fixture) {
	const delay = time.Second
	f.create("kcm", 1, nil)
	f.create("idle", 0, nil)
	kcm, idle := deployment("kcm", 0, 0), deployment("idle", 0, 0)
	kcm.Kind.Kind = "deployment" // which dependency-watchdog takes too
	kcm.Down.Delay, kcm.Up.Delay = delay, delay
	idle.Up.Delay = forever // not spent, since there is nothing to restore
	s := f.set("a", kcm, idle)

	scalingDown := time.Now()
	f.scaleDownUntil(s, holdFor(forever), "kcm 1>0")
	restoring := time.Now()
	s.Restore(f.Context())
	if down, up := f.scaledAt["kcm 1>0"].Sub(scalingDown), f.scaledAt["kcm 0>1"].Sub(restoring); down < delay || up < delay {
		f.Errorf("scaled down after %v and restored after %v, want at least %v", down, up, delay)
	}
}

func absent(f *fixture) {
	f.create("kcm", 1, nil)
	optional, optionalKind, unscalable := deployment("optional", 0, 0), deployment("optional", 0, 0), deployment("map", 0, 0)
	optional.Optional, optionalKind.Optional = true, true
	optionalKind.Kind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Absent"}
	unscalable.Kind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	s := f.set("a", optional, optionalKind, unscalable, deployment("required", 0, 0), deployment("kcm", 1, 1))

	f.scaleDownUntil(s, holdFor(forever), "kcm 1>0")
	s.Restore(f.Context())
	f.awaitScaled("kcm 1>0", "kcm 0>1")

	f.awaitFailure("Deployment/required: lowering: does not exist")
	f.awaitFailure("ConfigMap is not a namespaced kind with a scale subresource")
	if _, failures := f.seen(); strings.Contains(strings.Join(failures, "\n"), "/optional") {
		f.Errorf("an optional dependent was missed: %q", failures)
	}
}

func notOurs(f *fixture) {
	f.create("off", 0, map[string]string{dependent.ReplicasAnnotation: "3"})
	f.create("ignored", 2, map[string]string{dependent.IgnoreAnnotation: "True"})
	f.create("kcm", 2, map[string]string{dependent.IgnoreAnnotation: "no idea"})
	s := f.set("a", deployment("off", 0, 0), deployment("ignored", 0, 0), deployment("kcm", 1, 1))

	stop := f.scaleDown(s, holdFor(forever))
	f.awaitScaled("kcm 2>0")

	// An admin takes it over in the middle of the hold.
	f.patch("kcm", `{"metadata":{"annotations":{"`+dependent.IgnoreAnnotation+`":"true"}}}`)
	want := map[string]string{dependent.IgnoreAnnotation: "true", dependent.ReplicasAnnotation: "2"}
	f.await("the record to go, but for the count", func() bool { return maps.Equal(f.get("kcm").Annotations, want) })
	stop()

	s.Restore(f.Context())
	f.awaitScaled("kcm 2>0")
	f.expectNoFailure()
}

func scaledUpDuringHold(f *fixture) {
	f.create("kcm", 3, nil)
	s := f.set("a", deployment("kcm", 0, 0))
	stop := f.scaleDown(s, holdFor(forever))
	f.awaitScaled("kcm 3>0")

	f.patch("kcm", `{"spec":{"replicas":1}}`)
	f.awaitScaled("kcm 3>0", "kcm 1>0")
	stop()
	s.Restore(f.Context())
	f.awaitScaled("kcm 3>0", "kcm 1>0", "kcm 0>3")
}

// The annotations are spelled out: they are an interface to other programs, and
// the stored form of a hold, which later versions must go on reading.
func dependencyWatchdog(f *fixture) {
	const active, replicas = "dependency-watchdog.gardener.cloud/meltdown-protection-active", "dependency-watchdog.gardener.cloud/replicas"
	f.create("theirs", 0, map[string]string{active: "", replicas: "4"})
	f.create("ours", 2, map[string]string{replicas: "9"})
	f.create("damaged", 0, map[string]string{active: "", replicas: "many"})
	theirs := deployment("theirs", 0, 0)
	theirs.RestoreOnGiveWay = true
	s := f.set("a", theirs, deployment("ours", 1, 1), deployment("damaged", 0, 2))
	if got := s.Inspect(f.Context()); !got.Held || !got.Since.IsZero() || got.GaveWay {
		f.Errorf("found %+v, want a hold of unknown age", got)
	}

	hold := holdFor(forever)
	hold.Since = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	f.scaleDownUntil(s, hold, "ours 2>0")
	for name, of := range map[string]struct{ count, level string }{"theirs": {"4", "0"}, "ours": {"2", "1"}} {
		want := map[string]string{
			active: "", replicas: of.count, "holdfast.dev/held-for": "a", "holdfast.dev/held-since": "2030-01-02T03:04:05Z",
			"holdfast.dev/restore": `{"version":1,"apiVersion":"apps/v1","kind":"Deployment","level":` + of.level + `,"delay":"0s","timeout":"1h0m0s"}`,
		}
		if got := f.get(name).Annotations; !maps.Equal(got, want) {
			f.Errorf("%s has %v, want %v", name, got, want)
		}
	}
	if got := s.Inspect(f.Context()); !got.Held || !got.Since.Equal(hold.Since) {
		f.Errorf("found %+v, want the hold of %v", got, hold.Since)
	}

	s.Restore(f.Context())
	f.awaitScaled("ours 2>0", "theirs 0>4", "ours 0>2", "damaged 0>1")
	f.awaitFailure(`is "many", not a count`)
	f.expectNoRecord("theirs", "ours", "damaged")
}

func leftovers(f *fixture) {
	f.create("kcm", 2, map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "5"})
	s := f.set("a", deployment("kcm", 0, 0))
	if s.Inspect(f.Context()).Held {
		f.Error("a running workload passed for a held one")
	}
	found := make(chan dependent.Inspection, 1)
	f.background(func(ctx context.Context) { found <- s.CleanUp(ctx, forever) })
	cleanedUp := func() bool { return len(f.get("kcm").Annotations) == 0 }
	f.await("the leftover to go", cleanedUp)

	f.patch("kcm", `{"metadata":{"annotations":{"`+hold.ActiveAnnotation+`":""}}}`)
	f.await("a new leftover to go", cleanedUp)

	f.patch("kcm", `{"metadata":{"annotations":{"`+hold.ActiveAnnotation+`":""}},"spec":{"replicas":0}}`)
	if !(<-found).Held {
		f.Error("CleanUp returned without a hold")
	}
	f.awaitScaled()
}

func giveWay(f *fixture) {
	f.create("kcm", 1, nil)
	f.create("mcm", 1, nil)
	kcm := deployment("kcm", 1, 3)
	kcm.RestoreOnGiveWay = true
	s := f.set("a", kcm, deployment("mcm", 0, 4))
	hold := holdFor(forever)
	f.scaleDownUntil(s, hold, "mcm 1>0", "kcm 1>0")

	f.background(func(ctx context.Context) { s.GiveWay(ctx, hold, func() { f.note("/level", "up") }) })
	f.stallsAt("mcm 1>0", "kcm 1>0", "kcm 0>1", "level up")
	f.patch("mcm", `{"spec":{"replicas":2}}`)
	f.awaitScaled("mcm 1>0", "kcm 1>0", "kcm 0>1", "level up", "mcm 2>0")
}

func sharedNamespace(f *fixture) {
	f.create("a-kcm", 1, nil)
	f.create("b-kcm", 1, nil)
	f.create("common", 1, nil)
	dependents := []dependent.Dependent{deployment("$(TENANT)-kcm", 0, 0), deployment("common", 1, 1)}
	f.scaleDown(f.set("a", dependents...), holdFor(forever))
	f.awaitScaled("a-kcm 1>0", "common 1>0")

	b := f.set("b", dependents...)
	if b.Inspect(f.Context()).Held {
		f.Error("b took a's hold for its own")
	}
	b.Restore(f.Context())
	f.awaitScaled("a-kcm 1>0", "common 1>0")
}

func rateLimit(f *fixture) {
	f.create("kcm", 1, nil)
	config := f.cluster.Config()
	config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(1e-6, 1)
	config.RateLimiter.Accept() // the last token for days
	h, err := dependent.NewHost(config)
	labtest.Must(f, err)
	s := h.Set(types.NamespacedName{Namespace: f.namespace, Name: "a"}, []dependent.Dependent{deployment("kcm", 0, 0)}, f)

	f.scaleDownUntil(s, holdFor(forever), "kcm 1>0")
	f.background(s.Restore)
	f.stallsAt("kcm 1>0")
	f.expectNoFailure() // waiting for a turn is none
}

func keep(f *fixture) {
	f.create("kcm", 1, nil)
	f.create("mcm", 0, map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "2"})
	kcm := deployment("kcm", 1, 0)
	kcm.RestoreOnGiveWay = true
	s := f.set("a", kcm, deployment("mcm", 0, 1))
	if got := s.Inspect(f.Context()); !got.GaveWay {
		f.Errorf("found %+v, want a hold that has given way", got)
	}
	f.scaleDown(s, keeping(holdFor(0)))
	f.patch("mcm", `{"spec":{"replicas":1}}`)
	f.stallsAt("mcm 1>0")
}

func interruptedDelay(f *fixture) {
	f.create("mcm", 0, map[string]string{hold.ActiveAnnotation: "", dependent.ReplicasAnnotation: "2"})
	mcm := deployment("mcm", 0, 0)
	mcm.Up.Delay = 3 * time.Second
	s := f.set("a", mcm)
	f.await("a restore, though no attempt lasts as long as the delay", func() bool {
		ctx, cancel := context.WithTimeout(f.Context(), mcm.Up.Delay/3)
		defer cancel()
		s.Restore(ctx)
		return *f.get("mcm").Spec.Replicas == 2
	})
}

func stranded(f *fixture) {
	f.create("kcm", 0, map[string]string{dependent.ReplicasAnnotation: "2"})
	s := f.set("a", deployment("kcm", 0, 0))
	f.background(func(ctx context.Context) { s.CleanUp(ctx, forever) })
	f.awaitFailure("it is at zero, but no hold is recorded")
	f.awaitScaled()
}

func watchesEnd(f *fixture) {
	var open atomic.Int32 // watches that their client has not cancelled
	f.host = f.hostThrough(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.URL.Query().Has("watch") {
			open.Add(1)
			context.AfterFunc(r.Context(), func() { open.Add(-1) })
		}
		return next.RoundTrip(r)
	})
	f.background(f.host.Run)
	watching := func(n int32, users ...*dependent.Set) func() bool {
		return func() bool {
			for _, s := range users {
				s.Inspect(f.Context())
			}
			return open.Load() == n
		}
	}

	a, b := f.set("a", deployment("kcm", 0, 0), deployment("mcm", 0, 0)), f.set("b", deployment("kcm", 0, 0))
	f.await("one watch for each name", watching(2, a, b))
	b.Inspect(f.Context()) // The Host runs by now.
	a.Unwatch()
	f.await("only the shared watch to stay", watching(1))
	b.Close()
	f.await("no watch to stay", watching(0))
	f.await("the watches to return with their use", watching(2, a))
}
