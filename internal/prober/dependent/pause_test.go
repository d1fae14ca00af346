package dependent_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
)

func pausePutsBack(f *fixture) {
	for i, tc := range []struct{ key, value, before, during string }{
		{"spec.pause", `true`, `{"spec":{"pause":false}}`, `"spec":{"pause":true}`},
		{"spec.pause", `true`, `{"spec":{"size":1}}`, `"spec":{"pause":true,"size":1}`},
		{"spec.upkeep.pause", `true`, `{}`, `"spec":{"upkeep":{"pause":true}}`},
		{"spec.upkeep.pause", `true`, `{"spec":{"upkeep":{}}}`, `"spec":{"upkeep":{"pause":true}}`},
		{"spec.until", `"true"`, `{"spec":{"until":"2031-01-01T00:00:00Z"}}`, `"spec":{"until":"true"}`},
		{"spec.until", `"true"`, `{"spec":{"until":""}}`, `"spec":{"until":"true"}`},
		{"a.org/paused", `""`, `{}`, `"a.org/paused":""`},
		{"a.org/paused", `""`, `{"metadata":{"annotations":{"a.org/paused":"by hand"}}}`, `"a.org/paused":""`},
	} {
		w := f.widget(fmt.Sprint("w", i), tc.before)
		s := f.set("a", paused(w.name, tc.key, tc.value, 0, 0))
		stop := f.scaleDown(s, holdFor(forever))
		w.await(tc.during)
		stop()
		if !s.Inspect(f.Context()).Held {
			f.Errorf("%s is not found held: %s", w.name, w.content())
		}
		s.Restore(f.Context())
		w.expect(tc.before)
	}

	// An operator that writes the whole object leaves out what is false.
	const running = `{"spec":{"pause":true,"size":1}}`
	w, s := f.widget("omitted", running), f.set("a", paused("omitted", "spec.pause", "false", 0, 0))
	stop := f.scaleDown(s, holdFor(forever))
	w.await(`"pause":false`)
	w.patch(`{"spec":{"pause":null}}`)
	stop()
	s.Restore(f.Context())
	w.expect(running)
	f.expectNoFailure()
}

func pauseRewritten(f *fixture) {
	const before = `{"spec":{"until":"never"}}`
	w := f.widget("w", before)
	webhook := func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return nil, err
		}
		r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), `"until":"soon"`, `"until":"SOON"`, 1)))
		return next.RoundTrip(r)
	}
	s := f.intercepted(webhook, paused("w", "spec.until", `"soon"`, 0, 0))
	stop := f.scaleDown(s, holdFor(forever))
	w.await(`\"SOON\"`) // in the record, as the value or else as the former one
	stop()
	s.Restore(f.Context())
	w.expect(before)
}

func pauseBySelector(f *fixture) {
	const (
		ofA, ofB = `{"metadata":{"labels":{"of":"a"}}}`, `{"metadata":{"labels":{"of":"b"}}}`
		theirs   = `{"metadata":{"labels":{"of":"a"}},"spec":{"pause":true}}`
		ignored  = `{"metadata":{"labels":{"of":"a"},"annotations":{"` + dependent.IgnoreAnnotation + `":"true"}}}`
	)
	one, two, other := f.widget("one", ofA), f.widget("two", ofA), f.widget("other", ofB)
	already, handsOff := f.widget("already", theirs), f.widget("hands-off", ignored)
	d := paused("", "spec.pause", "true", 0, 0)
	d.Selector = "of=$(TENANT)"
	s := f.set("a", d)

	stop := f.scaleDown(s, holdFor(forever))
	f.awaitScaled("one paused", "two paused")
	late := f.widget("late", ofA)
	f.awaitScaled("one paused", "two paused", "late paused")
	stop()

	b := f.set("b", d)
	b.Restore(f.Context())
	f.awaitScaled("one paused", "two paused", "late paused")

	two.patch(`{"metadata":{"labels":{"of":null}}}`)
	s.Restore(f.Context())
	for w, want := range map[customObject]string{one: ofA, two: `{}`, late: ofA, other: ofB, already: theirs, handsOff: ignored} {
		w.expect(want)
	}
	f.expectNoFailure()
}

func pauseChangedDuringHold(f *fixture) {
	const date = `{"spec":{"until":"2031-01-01T00:00:00Z"}}`
	w := f.widget("w", `{}`)
	s := f.set("a", paused("w", "spec.until", `"true"`, 0, 0))
	stop := f.scaleDown(s, holdFor(forever))
	f.awaitScaled("w paused")
	w.patch(`{"spec":{"until":null}}`)
	f.awaitScaled("w paused", "w paused")
	w.patch(date) // a pause of their own
	f.awaitScaled("w paused", "w paused", "w paused")
	stop()

	// A later hold that finds it paused must not take that for the former value.
	later := holdFor(forever)
	later.Since = time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC)
	stop = f.scaleDown(s, later)
	w.await("2040-01-01")
	stop()
	s.Restore(f.Context())
	w.expect(date)

	// What was changed while no prober ran stays as it is, but for the record.
	stop = f.scaleDown(s, holdFor(forever))
	w.await(`"until":"true"`)
	stop()
	w.patch(`{"spec":{"until":"false"}}`)
	f.background(func(ctx context.Context) { s.CleanUp(ctx, forever) })
	f.await("the record to go", func() bool { return w.content() == `{"spec":{"until":"false"}}` })
}

// slowPause is an operator and its workload, and holds up writes to the operator
// until release is closed.
func slowPause(f *fixture, release <-chan struct{}) *dependent.Set {
	f.create("kcm", 1, nil)
	f.widget("operator", `{}`)
	return f.intercepted(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.Contains(r.URL.Path, "/widgets/") {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		return next.RoundTrip(r)
	}, deployment("kcm", 1, 0), paused("operator", "spec.pause", "true", 0, 1))
}

func pauseGoesFirst(f *fixture) {
	release := make(chan struct{})
	f.scaleDown(slowPause(f, release), holdFor(-time.Minute))
	f.stallsAt()
	close(release)
	f.awaitScaled("operator paused", "kcm 1>0")
}

func pauseFails(f *fixture) {
	hold := holdFor(0)
	hold.Recheck = 4 * time.Second
	f.scaleDown(slowPause(f, nil), hold)
	f.awaitScaled("kcm 1>0")

	w := f.widget("typo", `{}`)
	f.scaleDown(f.set("a", paused("typo", "spec.paws", "true", 0, 0)), holdFor(forever))
	f.awaitFailure(`unknown field "spec.paws"`)
	w.expect(`{}`)

	const mapping = `{"spec":{"upkeep":{"note":"a"}}}`
	w = f.widget("mapping", mapping)
	f.scaleDown(f.set("a", paused("mapping", "spec.upkeep", "true", 0, 0)), holdFor(forever))
	f.awaitFailure("spec.upkeep is a mapping or a list")
	w.expect(mapping)
}

func pauseOutside(f *fixture) {
	const elsewhere = "pause-elsewhere"
	labtest.Must(f, f.cluster.EnsureNamespace(f.Context(), elsewhere))
	globe, far := paused("$(TENANT)-globe", "spec.pause", "true", 0, 0), paused("$(TENANT)", "spec.pause", "true", 1, 1)
	globe.Kind.Kind = "Globe"
	unbound := globe
	globe.Outside = &dependent.Outside{TenantNamespace: "pause-$(TENANT)"}
	far.Outside = &dependent.Outside{Namespace: elsewhere, TenantNamespace: "pause-$(TENANT)"}
	objects := map[string][]customObject{}
	for _, tenant := range []string{"outside", "neighbour"} {
		objects[tenant] = []customObject{f.customObject("Globe", "", tenant+"-globe", `{}`), f.customObject("Widget", elsewhere, tenant, `{}`)}
	}

	// A Secret in this namespace has the name of another's tenant.
	f.scaleDown(f.set("neighbour", globe, far, unbound), holdFor(forever))
	f.awaitFailure("Globe/neighbour-globe: lowering: is out of this tenant's reach: it belongs to a tenant in the namespace pause-neighbour")
	f.awaitFailure("Widget/neighbour: lowering: is out of this tenant's reach")
	f.awaitFailure("Globe is cluster-scoped, and needs outside.tenantNamespace")

	stop := f.scaleDown(f.set("outside", globe, far), holdFor(forever))
	f.awaitScaled("outside-globe paused", "outside paused")
	stop()
	f.release("outside")
	f.awaitScaled("outside-globe paused", "outside paused", "outside-globe resumed", "outside resumed")
	for _, t := range append(objects["outside"], objects["neighbour"]...) {
		t.expect(`{}`)
	}
}

// The record is spelled out: later versions must go on reading it.
func pauseStored(f *fixture) {
	const head = `{"version":1,"apiVersion":"example.org/v1","kind":"Widget","level":2,"delay":"0s","timeout":"1h0m0s","tenant":"a","since":"2030-01-02T03:04:05Z",`
	for i, tc := range []struct{ key, value, before, record, annotation, spec string }{
		{"spec.pause", `true`, `{"spec":{"pause":false}}`, `"field":"spec.pause","value":true,"was":false}`, ``, `,"spec":{"pause":true}`},
		{"spec.upkeep.pause", `true`, `{}`, `"field":"spec.upkeep.pause","value":true,"parents":2}`, ``, `,"spec":{"upkeep":{"pause":true}}`},
		{"a.org/paused", `""`, `{}`, `"annotation":"a.org/paused","value":""}`, `"a.org/paused":"",`, ``},
	} {
		during := `{"metadata":{"labels":{"holdfast.dev/paused":"pause-stored"},"annotations":{` + tc.annotation +
			`"holdfast.dev/pause":` + strconv.Quote(head+tc.record) + `}}` + tc.spec + `}`
		written, read := f.widget(fmt.Sprint("written", i), tc.before), f.widget(fmt.Sprint("read", i), during)

		hold := holdFor(forever)
		hold.Since = time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
		stop := f.scaleDown(f.set("a", paused(written.name, tc.key, tc.value, 0, 2)), hold)
		written.await(during)
		stop()

		// The record counts, not a config that has changed since.
		f.set("a", paused(read.name, "spec.until", `"true"`, 0, 0)).Restore(f.Context())
		read.expect(tc.before)
	}

	for name, tc := range map[string]struct{ record, failure string }{
		"newer":    {`{"version":2}`, "its version is 2"},
		"smuggled": {head + `"field":"spec.pause","value":true,"parents":1,"was":{"size":9}}`, "is no value that a pause replaces"},
	} {
		content := `{"metadata":{"annotations":{"holdfast.dev/pause":` + strconv.Quote(tc.record) + `}},"spec":{"pause":true}}`
		w, s := f.widget(name, content), f.set("a", paused(name, "spec.pause", "true", 0, 0))
		s.Restore(f.Context())
		f.background(func(ctx context.Context) { s.CleanUp(ctx, forever) })
		f.awaitFailure(tc.failure)
		w.expect(content)
	}
}

// crashAtEveryWrite gives each process one write, whose answer it never gets.
// After each, a process without the config must be able to put everything back,
// and so must one that carries on to the end.
func crashAtEveryWrite(f *fixture) {
	const selected, sized = `{"metadata":{"labels":{"of":"a"}}}`, `{"spec":{"pause":false,"size":3}}`
	both := f.widget("both", sized)
	before := map[customObject]string{f.widget("one", selected): selected, f.widget("two", selected): selected, both: sized}
	f.create("kcm", 2, nil)
	// Both stay ready and the deadline has passed, so no process waits.
	both.patch(`{"status":{"size":3}}`)
	f.cluster.SetPace(f.namespace, "kcm", host.Pace{Stop: host.Never})
	hold := holdFor(0)
	checks, scaled := paused("", "a.org/paused", `""`, 0, 3), deployment("both", 3, 1)
	checks.Selector, scaled.Kind = "of=a", custom.WithKind("Widget")
	dependents := []dependent.Dependent{checks, paused("both", "spec.pause", "true", 1, 2), deployment("kcm", 2, 0), scaled}
	const writes = 6 // each way

	oneWrite := func(work func(context.Context, *dependent.Set)) {
		ctx, die := context.WithCancel(f.Context())
		defer die()
		var mu sync.Mutex
		work(ctx, f.intercepted(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			response, err := next.RoundTrip(r)
			if err != nil || response.StatusCode != http.StatusOK {
				return response, err
			}
			die()
			response.Body.Close()
			return nil, ctx.Err()
		}, dependents...))
		if ctx.Err() == nil {
			f.Fatal("a process found nothing to write")
		}
	}
	scaleDown := func(ctx context.Context, s *dependent.Set) { s.ScaleDown(ctx, hold) }
	restore := func(ctx context.Context, s *dependent.Set) { s.Restore(ctx) }
	expectRestored := func() {
		f.Helper()
		for w, want := range before {
			w.expect(want)
		}
		if f.expectNoRecord("kcm"); *f.get("kcm").Spec.Replicas != 2 {
			f.Errorf("kcm has %d replicas", *f.get("kcm").Spec.Replicas)
		}
	}

	for crash := 1; crash <= 2*writes; crash++ {
		for i := range crash {
			if i < writes {
				oneWrite(scaleDown)
			} else {
				oneWrite(restore)
			}
		}
		if crash < 2*writes {
			f.release("a")
		}
		expectRestored()
	}
}
