package dependent

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestLiftSchedule(t *testing.T) {
	const interval, tenants = 5 * time.Minute, 200
	hold := Hold{Since: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Grace: 50 * time.Second}
	liftedAt := map[time.Time]int{}
	for i := range tenants {
		name := fmt.Sprint("t", i)
		set := &Set{tenant: types.NamespacedName{Namespace: "clusters-" + name, Name: name}}
		w := newWorkload(set, Dependent{LiftEvery: interval})

		first := w.nextLift(hold, hold.Since)
		if wait := first.from.Sub(hold.Since); wait < interval || wait > 2*interval || first.until.Sub(first.from) != hold.Grace/2 {
			t.Fatalf("%s: the first lift is %v", name, first)
		}
		if got := w.nextLift(hold, first.until.Add(-time.Second)); got != first {
			t.Errorf("%s: during %v, the lift is %v", name, first, got)
		}
		if got := w.nextLift(hold, first.until); got.from != first.from.Add(interval) {
			t.Errorf("%s: after %v comes %v", name, first, got)
		}
		delayed := newWorkload(set, Dependent{LiftEvery: interval, Up: Step{Delay: time.Second}})
		if got := delayed.nextLift(hold, hold.Since); got != (lift{first.from.Add(time.Second), first.until}) {
			t.Errorf("%s: with a delay, %v becomes %v", name, first, got)
		}

		for now := hold.Since; now.Before(hold.Since.Add(3 * interval)); now = now.Add(time.Second) {
			if w.nextLift(hold, now).covers(now) {
				if liftedAt[now]++; liftedAt[now] > tenants/5 {
					t.Fatalf("at %v, over a fifth of the tenants are lifted", now)
				}
			}
		}
	}
}

func TestShortRunStopsBeforeTheNextLift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hold := Hold{Since: time.Now().Add(-time.Hour), Grace: 40 * time.Second}
		for _, interval := range []time.Duration{time.Minute, 5 * time.Minute} {
			set := &Set{}
			operator := newWorkload(set, Dependent{LiftEvery: interval})
			set.workloads = []*workload{newWorkload(set, Dependent{}), operator}
			for range 100 {
				time.Sleep(7 * time.Second)
				endBy := set.awaitGapBetweenLifts(t.Context(), hold)
				next := operator.nextLift(hold, time.Now())
				if time.Until(endBy) < hold.Grace*3/4 || next.from.Sub(endBy) < hold.Grace/4 {
					t.Fatalf("a run from %v until %v, beside the lift %v", time.Now(), endBy, next)
				}
			}
		}
	})
}
