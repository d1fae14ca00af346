package sizing_test

import (
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func TestABurstMovesOnlyTheTargetInPlace(t *testing.T) {
	start := settled()
	steady, inPlace := start.advice(), start.inPlace()
	for minute := time.Duration(0); minute < 60; minute += 7 {
		r := *start
		r.feed(minute*time.Minute, flat(1000, gib)).feed(2*time.Minute, flat(3000, gib))
		wantBetween(t, "the target in place, two minutes into a burst", r.inPlace().Target.CPU, 3000, 3500)
		if admits(r.inPlace(), inPlace.Target) {
			t.Errorf("a young pod with %+v would not be resized: %+v", inPlace.Target, r.inPlace())
		}
		during := r.feed(28*time.Minute, flat(3000, gib)).advice()
		after := r.feed(2*time.Hour, flat(1000, gib)).advice()
		if during.Target != steady.Target || after.Target != steady.Target || during.Lower != steady.Lower {
			t.Errorf("half an hour of load took %+v to %+v, and then to %+v", steady, during, after)
		}
		wantBetween(t, "the target in place after the burst", r.inPlace().Target.CPU, 1000, 1250)
	}
}

func TestTheSteadyTargetIsTheSameAtAnyTimeOfDay(t *testing.T) {
	r := new(run).feed(2*day, nightly)
	want := r.target().CPU
	wantBetween(t, "the target", want, 3000, 3300)
	for range 10 * 24 * 4 {
		wantBetween(t, "the target", r.feed(15*time.Minute, nightly).target().CPU, want, want)
	}
	// As holdfast recommend does, with eight days that end at another time in each run.
	for end := 8 * day; end < 9*day; end += 35 * time.Minute {
		window := run{now: end - 8*day, step: 5 * time.Minute}
		wantBetween(t, "the target from eight days", window.feed(8*day, nightly).target().CPU, want, want)
	}
}

func TestInPlaceCPUIsRaisedAheadOfADailyPeak(t *testing.T) {
	r := new(run).feed(4*day+10*time.Hour, nightly)
	wantBetween(t, "the target between peaks", r.inPlace().Target.CPU, 200, 250)
	r.now += 2 * time.Hour // A gap must not shift the time of day.
	wantBetween(t, "the target before the peak", r.feed(3*time.Hour, nightly).inPlace().Target.CPU, 3000, 3500)
}

func TestInPlaceIsSteadyOnTheFirstDay(t *testing.T) {
	if r := new(run).feed(23*time.Hour, nightly); r.inPlace() != r.advice() {
		t.Errorf("in place it is %+v, and else %+v", r.inPlace(), r.advice())
	}
}

func TestWeeklyPatternsAreCoveredAllWeek(t *testing.T) {
	for name, isBusy := range map[string]func(time.Duration) bool{
		"a job on weekday nights": func(at time.Duration) bool { return at/day%7 < 5 && at%day < time.Hour },
		"office hours":            func(at time.Duration) bool { return at/day%7 < 5 && at%day < 9*time.Hour },
		"a weekly batch":          func(at time.Duration) bool { return at%(7*day) < 3*time.Hour },
	} {
		load := func(at time.Duration) sizing.Resources {
			if isBusy(at) {
				return sizing.Resources{CPU: 4000, Memory: gib}
			}
			return sizing.Resources{CPU: 300, Memory: gib}
		}
		r := (&run{step: 5 * time.Minute}).feed(8*day, load)
		for range 21 * 24 {
			if got := r.feed(time.Hour, load).target().CPU; got < 4000 || got > 4600 {
				t.Fatalf("with %s, the target is %d after %v", name, got, r.now)
			}
		}
		wantBetween(t, "the target when "+name+" has ended", r.feed(9*day, flat(300, gib)).target().CPU, 300, 350)
	}
}

func TestThousandsOfPodsKeepTheirPercentiles(t *testing.T) {
	var r run
	for i := range 300_000 {
		cpu := int64(100)
		if i%50 == 0 {
			cpu = 5000
		}
		r.Add(sizing.Sample{At: epoch, CPU: cpu, Memory: sizing.Missing})
	}
	wantBetween(t, "the target", r.target().CPU, 100, 110)
	checkModel(t, &r.Model)
}

func TestTheSteadyTargetFallsWithALastingChange(t *testing.T) {
	for _, cpu := range []int64{0, 10, 300} {
		r := settled()
		wantBetween(t, "the target after a quiet weekend", r.feed(2*day, flat(cpu, gib)).target().CPU, 1050, 1150)
		wantBetween(t, "the target after a quiet week", r.feed(6*day+time.Hour, flat(cpu, gib)).target().CPU, cpu, cpu*12/10+2)
	}
}

func TestANightlyJobStaysCoveredWhenTheClocksChange(t *testing.T) {
	for _, shift := range []time.Duration{-time.Hour, time.Hour} {
		r := (&run{step: 5 * time.Minute}).feed(9*day, nightly)
		want := r.target().CPU
		for range 9 * 24 {
			r.feed(time.Hour, func(at time.Duration) sizing.Resources { return nightly(at + shift) })
			wantBetween(t, "the target", r.target().CPU, want, want)
		}
	}
}

func TestAJobThatIsSplitBetweenTwoHoursStaysCoveredWhileItRuns(t *testing.T) {
	split := func(at time.Duration) sizing.Resources { return nightly(at + 30*time.Minute) }
	r := (&run{step: 5 * time.Minute}).feed(2*day, split)
	for range 3 * 24 {
		wantBetween(t, "the target", r.feed(time.Hour, split).target().CPU, 3000, 3300)
	}
}
