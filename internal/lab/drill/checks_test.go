package drill

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// A drill that passes says nothing unless each of its checks can fail.
func TestChecksFail(t *testing.T) {
	early, late := metav1.Unix(100, 0), metav1.Unix(200, 0)
	node, pod, endpoint := object{nodeKind, "n", "n"}, object{podKind, "p", "n"}, object{endpointKind, "ip:80", "n"}
	type since = map[object]metav1.Time
	whole := view{ready: since{node: early, pod: early, endpoint: {}}}
	tainted := view{ready: whole.ready, held: sets.New(node)}
	sound, cut := newPromises(whole), newPromises(whole)
	cut.faulty.Insert("n")
	dead := func(overdue bool) promises {
		p := newPromises(whole)
		p.excused.Insert("n")
		p.dead[endpoint] = func() bool { return overdue }
		return p
	}
	healed := func(count int, held ...object) view {
		v := view{ready: since{}, held: sets.New(held...)}
		for i := range count {
			for _, k := range []kind{nodeKind, podKind, endpointKind} {
				v.ready[object{kind: k, name: strconv.Itoa(i)}] = early
			}
		}
		return v
	}
	deployment := func(replicas int32, generation int64) []appsv1.Deployment {
		return []appsv1.Deployment{{ObjectMeta: metav1.ObjectMeta{Name: "d", Generation: generation}, Spec: appsv1.DeploymentSpec{Replicas: &replicas}}}
	}
	held := expected{counts: map[string]int32{"d": 3}}
	calm := expected{counts: held.counts, generations: map[string]int64{"d": 7}}
	rested := footprint{goroutines: 100, heapMiB: 20}

	for name, c := range map[string]struct {
		err   error
		fails bool
	}{
		"still Ready":               {sound.keptIn(whole), false},
		"marked":                    {cut.keptIn(view{ready: since{pod: early, endpoint: {}}}), true},
		"marked, and Ready again":   {cut.keptIn(view{ready: since{node: early, pod: late, endpoint: {}}}), true},
		"a working endpoint lost":   {cut.keptIn(view{ready: since{node: early, pod: early}}), true},
		"held in a cut":             {cut.keptIn(tainted), false},
		"held without a fault":      {sound.keptIn(tainted), true},
		"dead, and within its time": {dead(false).keptIn(whole), false},
		"dead, and gone":            {dead(true).keptIn(view{}), false},
		"dead, and listed too long": {dead(true).keptIn(whole), true},
		"whole":                     {healed(nodeCount).checkWhole(), false},
		"not all are back":          {healed(nodeCount - 1).checkWhole(), true},
		"a hold left its taint":     {healed(nodeCount, node).checkWhole(), true},
		"untouched":                 {calm.judge(deployment(3, 7)), false},
		"lowered without cause":     {calm.judge(deployment(0, 8)), true},
		"lowered, and back already": {calm.judge(deployment(3, 9)), true},
		"lowered in a hold":         {held.judge(deployment(0, 8)), false},
		"restored to another count": {held.judge(deployment(1, 9)), true},
		"flat":                      {footprint{104, 21}.within(rested.flat()), false},
		"goroutines leaked":         {footprint{120, 20}.within(rested.flat()), true},
		"memory leaked":             {footprint{100, 25}.within(rested.flat()), true},
	} {
		if (c.err != nil) != c.fails {
			t.Errorf("%s: got %v, want it to fail: %t", name, c.err, c.fails)
		}
	}
}

func TestACheckThatStaysUnreadableFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := check{time.Second, func(context.Context) error { return unreadable{errors.New("refused")} }}.run(t.Context())
		if took := time.Since(start); err == nil || took < timeout {
			t.Errorf("it returned %v after %v", err, took)
		}
	})
}

func TestEveryOptionIsDealtInTurn(t *testing.T) {
	d := &random{Rand: rand.New(rand.NewPCG(1, 2))}
	for range 10 {
		hand := []int{choose(d, 1, 2, 3), choose(d, 1, 2, 3), choose(d, 1, 2, 3)}
		if slices.Sort(hand); !slices.Equal(hand, []int{1, 2, 3}) {
			t.Fatalf("it dealt %v", hand)
		}
	}
}

func TestOtherFaultsDelayADeadline(t *testing.T) {
	for name, c := range map[string]struct {
		before, after func(*allowance)
		want          time.Duration
	}{
		"none":                  {want: time.Minute},
		"a new leader before":   {before: changeLeader, want: time.Minute},
		"a new leader after":    {after: changeLeader, want: time.Minute + 15*time.Second},
		"a restart just before": {before: restart, want: time.Minute + watchBackoff},
		"throttled before":      {before: throttle, want: time.Minute + throttleDelay},
		"throttled twice":       {before: throttle, after: throttle, want: time.Minute + throttleDelay},
	} {
		synctest.Test(t, func(t *testing.T) {
			var a allowance
			if c.before != nil {
				c.before(&a)
			}
			start, passed := time.Now(), a.deadline(time.Minute)
			if c.after != nil {
				c.after(&a)
			}
			for !passed() {
				time.Sleep(time.Second)
			}
			if got := time.Since(start) - time.Second; got != c.want {
				t.Errorf("%s: the deadline passed after %v, want %v", name, got, c.want)
			}
		})
	}
}

func changeLeader(a *allowance) {
	_ = a.during(10*time.Second, func() error {
		time.Sleep(5 * time.Second)
		return nil
	})
}

func restart(a *allowance) { _ = a.duringRestart(func() error { return nil }) }

func throttle(a *allowance) { a.setThrottled(true) }
