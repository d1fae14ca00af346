package drill

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A drill that passes says nothing unless each of its checks can fail.
func TestChecksFail(t *testing.T) {
	early, late := metav1.Unix(100, 0), metav1.Unix(200, 0)
	ready := readiness{"pod": early}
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
		"still Ready":               {ready.keptIn(readiness{"pod": early, "new": late}), false},
		"marked":                    {ready.keptIn(readiness{}), true},
		"marked, and Ready again":   {ready.keptIn(readiness{"pod": late}), true},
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
