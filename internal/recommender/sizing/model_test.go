package sizing_test

import (
	"math"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestMissingIsNotZero(t *testing.T) {
	var r run
	if advice, known := r.Recommend(); known != (sizing.Known{}) || advice != (sizing.Recommendation{}) || !r.Last().IsZero() {
		t.Errorf("an empty model gives %+v, %+v, %v", advice, known, r.Last())
	}
	if _, known := r.feed(day, flat(0, sizing.Missing)).Recommend(); known != (sizing.Known{CPU: true}) {
		t.Errorf("after CPU samples of zero, known is %+v", known)
	}

	s := settled()
	before := s.target()
	s.feed(30*day, flat(sizing.Missing, gib)).feed(30*day, flat(1000, sizing.Missing))
	if got := s.target(); got != before {
		t.Errorf("a month without each resource took the target from %+v to %+v", before, got)
	}
}

func TestFlatUsageGetsASmallMarginAndAStillRecommendation(t *testing.T) {
	r := settled()
	want := r.advice()
	wantBetween(t, "the CPU target", want.Target.CPU, 1050, 1150)
	wantBetween(t, "the memory target", want.Target.Memory, 1100*mib, 1200*mib)
	wantBetween(t, "the lower bound of CPU", want.Lower.CPU, 950, 1020)
	wantBetween(t, "the upper bound of memory", want.Upper.Memory, 1200*mib, 1400*mib)
	for range 24 * 60 {
		if got := r.feed(time.Minute, flat(1000, gib)).advice(); got != want {
			t.Fatalf("at %v the recommendation went from %+v to %+v", r.now, want, got)
		}
	}
	if want := r.at().Add(-time.Minute); !r.Last().Equal(want) {
		t.Errorf("Last is %v, want %v", r.Last(), want)
	}
}

func TestLittleHistoryEvictsNothing(t *testing.T) {
	r := new(run).feed(30*time.Minute, flat(1000, gib))
	for _, request := range []sizing.Resources{{CPU: 10, Memory: 10 * mib}, {CPU: 50_000, Memory: 50 * gib}} {
		if !admits(r.advice(), request) {
			t.Errorf("after half an hour, %+v is outside %+v", request, r.advice())
		}
		if later := *r; admits(later.feed(day, flat(1000, gib)).advice(), request) {
			t.Errorf("after a day, %+v is still within %+v", request, later.advice())
		}
	}
}

func TestRateAndReplicasDoNotMatter(t *testing.T) {
	uneven := func(at time.Duration) sizing.Resources {
		n := int64(at / (5 * time.Minute))
		return sizing.Resources{CPU: 500 + n*n%701, Memory: gib + n*n%997*mib}
	}
	slow := run{step: 5 * time.Minute}
	want := slow.feed(4*day, uneven).advice()
	for _, r := range []run{{}, {pods: 40}, {step: 5 * time.Minute, pods: 7}} {
		if got := r.feed(4*day, uneven).advice(); got != want {
			t.Errorf("%d pods every %v give %+v, want %+v", r.pods, r.step, got, want)
		}
	}
}

func TestALeaderAmongIdleReplicasIsCovered(t *testing.T) {
	var r run
	for ; r.now < 2*day; r.now += time.Minute {
		r.Add(sizing.Sample{At: r.at(), CPU: 2000, Memory: gib})
		for lag := range 4 {
			r.Add(sizing.Sample{At: r.at().Add(-time.Duration(lag) * 10 * time.Second), CPU: 20, Memory: 50 * mib})
		}
	}
	if got := r.target(); !atMost(sizing.Resources{CPU: 2000, Memory: gib}, got) {
		t.Errorf("the target is %+v", got)
	}
}

func TestTheUsualLevelCoversAStepUpButNotALeap(t *testing.T) {
	// One hour in seven is higher, which no forecast by the time of day can tell.
	sometimes := func(cpu int64) usage {
		return func(at time.Duration) sizing.Resources {
			if at/time.Hour%7 == 0 {
				return sizing.Resources{CPU: cpu, Memory: gib}
			}
			return sizing.Resources{CPU: 1000, Memory: gib}
		}
	}
	const between = 4*day + 5*time.Hour + 30*time.Minute
	wantBetween(t, "the target between hours at 1280", new(run).feed(between, sometimes(1280)).target().CPU, 1330, 1450)
	wantBetween(t, "the target between hours at 9000", new(run).feed(between, sometimes(9000)).target().CPU, 1050, 1150)
}

func TestALastingChangeMovesTheBounds(t *testing.T) {
	old := settled().target()
	if up := settled().feed(3*day, flat(3000, 3*gib)).advice(); up.Lower.CPU <= old.CPU || up.Lower.Memory <= old.Memory {
		t.Errorf("three days of thrice the usage leave %+v within %+v", old, up)
	}
	down := settled().feed(9*day, flat(100, 100*mib)).advice()
	wantBetween(t, "the upper bound of CPU", down.Upper.CPU, 100, 160)
	wantBetween(t, "the upper bound of memory", down.Upper.Memory, 140*mib, 170*mib)
}

func TestMemoryPeaks(t *testing.T) {
	calm := flat(1000, gib)
	r := settled().feed(time.Minute, flat(1000, 4*gib))
	raised := r.target()
	wantBetween(t, "the target at a peak", raised.Memory, 4400*mib, 4800*mib)
	wantBetween(t, "the target 23 hours on", r.feed(23*time.Hour, calm).target().Memory, raised.Memory, raised.Memory)
	wantBetween(t, "the target once the peak proves lone", r.feed(3*time.Hour, calm).target().Memory, 1700*mib, 1900*mib)
	if !admits(r.advice(), raised) {
		t.Errorf("a pod made at the peak, with %+v, is outside %+v", raised, r.advice())
	}
	r.feed(time.Minute, flat(1000, 4*gib))
	wantBetween(t, "the target days after a second peak", r.feed(6*day, calm).target().Memory, 4400*mib, 4800*mib)
	wantBetween(t, "the target when both are forgotten", r.feed(3*day, calm).target().Memory, 1100*mib, 1200*mib)
}

func TestAWeekdayPeakIsCoveredOverTheWeekend(t *testing.T) {
	job := func(at time.Duration) sizing.Resources {
		if at/day%7 < 5 && at%day < time.Hour {
			return sizing.Resources{CPU: 1000, Memory: 4 * gib}
		}
		return sizing.Resources{CPU: 10, Memory: 20 * mib}
	}
	r := new(run).feed(3*day, job)
	for range 14 * 24 {
		if got := r.feed(time.Hour, job).target().Memory; got < 4*gib {
			t.Fatalf("after %v the target is %d MiB", r.now, got/mib)
		}
	}
}

func TestTwoFreakPeaksAreNotPaidForAllWeek(t *testing.T) {
	calm := flat(1000, 100*mib)
	r := new(run).feed(3*day, calm)
	for range 2 {
		r.feed(time.Minute, flat(1000, 30*gib)).feed(2*day, calm)
	}
	wantBetween(t, "the target", r.target().Memory, 2*gib, 2400*mib)
}

func TestOOM(t *testing.T) {
	const needed = 3 * gib
	calm := flat(1000, gib)
	r := settled()
	r.AddOOM(r.at(), needed)
	r.AddOOM(r.at(), 2*gib)
	wantBetween(t, "the target at once", r.target().Memory, needed, needed)
	wantBetween(t, "the lower bound at once", r.advice().Lower.Memory, needed, needed)
	wantBetween(t, "the target after a week", r.feed(7*day, calm).target().Memory, needed, needed)
	wantBetween(t, "the target after ten days", r.feed(3*day, calm).target().Memory, 2400*mib, 2700*mib)
	wantBetween(t, "the target after a month", r.feed(20*day, calm).target().Memory, 1100*mib, 1200*mib)

	r.AddOOM(r.at().Add(-30*day), needed)
	wantBetween(t, "the target on news of an old kill", r.target().Memory, needed, needed)
	wantBetween(t, "the target a day after that", r.feed(day, calm).target().Memory, 2700*mib, 2900*mib)
}

func TestAnOOMLoopConverges(t *testing.T) {
	// The container dies before its first sample, unless it has what it needs.
	const needs = 2 * gib
	var r run
	request, kills := int64(256*mib), 0
	for ; request < needs && kills < 100; kills++ {
		r.AddOOM(r.at(), request*6/5)
		advice, known := r.Recommend()
		if !known.Memory || advice.Lower.Memory <= request {
			t.Fatalf("a kill at %d gives %+v, %+v, which replaces no pod", request, advice, known)
		}
		request = advice.Target.Memory
	}
	wantBetween(t, "the number of kills", int64(kills), 1, 12)
	for range 30 {
		wantBetween(t, "the target once it runs", r.feed(day, flat(1000, needs)).target().Memory, needs, needs*6/5)
	}
}

func TestAHoldLowersNothing(t *testing.T) {
	r := settled()
	r.AddOOM(r.at(), 2*gib)
	before := r.advice()
	r.held = true
	if got := r.feed(30*day, flat(5, 100*mib)).advice(); got != before {
		t.Errorf("a month of hold took %+v to %+v", before, got)
	}
	r.held = false
	if got := r.feed(time.Minute, flat(1000, gib)).advice(); got != before {
		t.Errorf("the release took %+v to %+v", before, got)
	}
	r.held = true
	if got := r.feed(time.Minute, flat(5000, 5*gib)).target(); !atMost(sizing.Resources{CPU: 5000, Memory: 5 * gib}, got) {
		t.Errorf("high usage in a hold gives only %+v", got)
	}

	fresh := run{held: true}
	if _, known := fresh.feed(day, flat(5, 100*mib)).Recommend(); known != (sizing.Known{}) {
		t.Errorf("a model that has seen only a hold knows %+v", known)
	}
}

func TestAGapForgetsNothing(t *testing.T) {
	r := settled()
	before := r.advice()
	r.now += 400 * day
	if got := r.feed(2*time.Hour, flat(10, 10*mib)).advice(); got != before {
		t.Errorf("two idle hours after a gap took %+v to %+v", before, got)
	}
}

func TestAStrayTimeIsHarmless(t *testing.T) {
	for _, stray := range []time.Time{{}, time.Unix(0, 0), epoch.AddDate(100, 0, 0), time.Unix(math.MaxInt64/2, 0)} {
		r := settled()
		before := r.advice()
		r.Add(sizing.Sample{At: stray, CPU: 1000, Memory: gib})
		if got := r.feed(2*time.Hour, flat(1000, gib)).advice(); got != before {
			t.Errorf("a sample at %v took %+v to %+v", stray, before, got)
		}
		if want := r.at().Add(-time.Minute); !r.Last().Equal(want) {
			t.Errorf("two hours after a sample at %v, Last is %v, want %v", stray, r.Last(), want)
		}
		wantBetween(t, "the target when usage has fallen since", r.feed(9*day, flat(100, 100*mib)).target().Memory, 140*mib, 150*mib)
	}
}

func TestANodeWithAWrongClockDoesNotHurryTheHours(t *testing.T) {
	for _, skew := range []time.Duration{-5 * time.Hour, 5 * time.Hour} {
		r := settled()
		before := r.target()
		for range 10 * 60 {
			r.Add(sizing.Sample{At: r.at().Add(skew), CPU: 10, Memory: 10 * mib})
			r.feed(time.Minute, flat(10, 10*mib))
		}
		if got := r.target(); got != before {
			t.Errorf("ten idle hours with a skew of %v took %+v to %+v", skew, before, got)
		}
	}
}

func TestImpossibleAmountsAreIgnored(t *testing.T) {
	r := settled()
	before := r.Model
	for _, amount := range []int64{math.MinInt64, -2, 1 << 50, math.MaxInt64} {
		s := sizing.Sample{At: r.at(), CPU: amount, Memory: amount}
		r.Add(s)
		r.AddHeld(s)
	}
	if r.Model != before {
		t.Errorf("the model changed, and gives %+v", r.advice())
	}
}

func TestYearsChangeNothing(t *testing.T) {
	r := settled()
	before := r.advice()
	r.step = time.Hour
	if got := r.feed(8*365*day, flat(1000, gib)).advice(); got != before {
		t.Errorf("eight years took %+v to %+v", before, got)
	}
}

func TestFromPrior(t *testing.T) {
	prior := sizing.Prior{
		CPU:    []sizing.Weighted{{Value: 9000, Weight: 2}, {Value: 400, Weight: 60}, {Value: 1000, Weight: 38}, {Value: 5, Weight: math.NaN()}},
		Memory: []sizing.Weighted{{Value: gib, Weight: 0.7}, {Value: 2 * gib, Weight: 0.3}},
		First:  epoch.Add(-20 * day), Last: epoch, Samples: 20 * 1440,
	}
	r := run{Model: *sizing.FromPrior(prior)}
	if !r.Last().Equal(epoch) {
		t.Errorf("Last is %v, want %v", r.Last(), epoch)
	}
	stock := sizing.Resources{CPU: 1150, Memory: 2 * gib * 115 / 100}
	for range 12 {
		wantBetween(t, "the CPU target", r.target().CPU, 1050, 1200)
		wantBetween(t, "the memory target", r.target().Memory, 2200*mib, 2400*mib)
		if !admits(r.advice(), stock) {
			t.Fatalf("after %v, stock's target %+v is outside %+v", r.now, stock, r.advice())
		}
		r.feed(time.Hour, flat(400, gib))
	}
	wantBetween(t, "the upper bound", r.advice().Upper.CPU, 1150, 1600)

	prior.Samples, prior.Memory = 10, nil
	advice, known := sizing.FromPrior(prior).Recommend()
	if known != (sizing.Known{CPU: true}) || advice.Lower.CPU != 0 || advice.Target.CPU < 1000 || advice.Upper.CPU < 50_000 {
		t.Errorf("ten samples of CPU give %+v, %+v", advice, known)
	}
	if got := sizing.FromPrior(sizing.Prior{}); *got != (sizing.Model{}) {
		t.Error("an empty prior gives a model that is not empty")
	}
}

func TestIdleStartIsNotEvicted(t *testing.T) {
	r := new(run).feed(10*time.Minute, flat(1, 5*mib))
	if upper := r.advice().Upper; upper.CPU < 16_000 || upper.Memory < 64*gib {
		t.Errorf("after ten minutes the upper bound is %+v", upper)
	}
	if upper := r.feed(day+time.Hour, flat(1, 5*mib)).advice().Upper; upper.CPU > 1000 || upper.Memory > gib {
		t.Errorf("after a day the upper bound is %+v", upper)
	}
}
