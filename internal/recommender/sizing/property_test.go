package sizing_test

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestAnyHistory(t *testing.T) {
	amount := func(t *rapid.T, usual int64) int64 {
		return rapid.OneOf(rapid.Int64Range(sizing.Missing, usual), rapid.Int64Range(0, 1<<24), rapid.Int64Range(0, 1<<48), rapid.Int64()).Draw(t, "amount")
	}
	drawUsage := func(t *rapid.T) usage { return flat(amount(t, 4000), amount(t, 4*gib)) }

	rapid.Check(t, func(t *rapid.T) {
		r := run{step: 10 * time.Minute}
		t.Repeat(map[string]func(*rapid.T){
			"use": func(t *rapid.T) {
				r.feed(time.Duration(rapid.IntRange(1, 3000).Draw(t, "minutes"))*time.Minute, drawUsage(t))
			},
			"jump": func(t *rapid.T) { r.now += time.Duration(rapid.Int64Range(-1e15, 1e15).Draw(t, "jump")) },
			"hold": func(t *rapid.T) {
				before := r.advice()
				r.held = true
				after := r.feed(time.Hour, drawUsage(t)).advice()
				r.held = false
				if !atMost(before.Lower, after.Lower) || !atMost(before.Target, after.Target) || !atMost(before.Upper, after.Upper) {
					t.Fatalf("a hold lowered %+v to %+v", before, after)
				}
			},
			"kill": func(t *rapid.T) {
				needed := rapid.Int64Range(1, 1<<48).Draw(t, "needed")
				r.AddOOM(r.at(), needed)
				if got := r.advice(); got.Lower.Memory < needed {
					t.Fatalf("a kill that needs %d gives %+v", needed, got)
				}
			},
			"": func(t *rapid.T) {
				before := r.Model
				checkModel(t, &r.Model)
				if r.Model != before {
					t.Fatal("reading the model changed it")
				}
			},
		})
	})
}

// checkModel checks what holds of every model.
func checkModel(t rapid.TB, m *sizing.Model) {
	t.Helper()
	for _, recommend := range []func() (sizing.Recommendation, sizing.Known){m.Recommend, m.RecommendInPlace} {
		if r, _ := recommend(); !atMost(sizing.Resources{}, r.Lower) || !admits(r, r.Target) {
			t.Fatalf("%+v is out of order", r)
		}
	}
	data, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	var read sizing.Model
	if err := read.UnmarshalBinary(data); err != nil {
		t.Fatal(err)
	}
	if read != *m {
		t.Fatalf("storing changed\n%+v to\n%+v", *m, read)
	}
}
