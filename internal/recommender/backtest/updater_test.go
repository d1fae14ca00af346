package backtest

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// scripted recommends by the number of samples that it has had.
type scripted struct {
	fed []sizing.Sample
	cpu func(since time.Duration) (lower, target int64)
}

func (s *scripted) Add(sample sizing.Sample) { s.fed = append(s.fed, sample) }

func (s *scripted) Recommend() (r sizing.Recommendation, _ sizing.Known) {
	r.Lower.CPU, r.Target.CPU = s.cpu(time.Duration(len(s.fed))*time.Minute - WarmUp)
	r.Upper.CPU = 9000
	return r, sizing.Known{CPU: true}
}

func every(step, d time.Duration, usage func(time.Duration) sizing.Resources) (samples []sizing.Sample) {
	for at := time.Duration(0); at < d; at += step {
		u := usage(at)
		samples = append(samples, sizing.Sample{At: start.Add(at), CPU: u.CPU, Memory: u.Memory})
	}
	return samples
}

func TestTheUpdaterDecidesWhenARequestChanges(t *testing.T) {
	script := func(since time.Duration) (lower, target int64) {
		switch hours := since / time.Hour; {
		case hours < 1:
			return 100, 1000
		case hours < 13:
			return 100, 1200 // waits until the pod is 12 hours old
		case hours < 14:
			return 100, 1500 // at once, unless the pod is new again
		case hours < 30:
			return 1300, 1500 // outside the bounds
		}
		return 1300, 1600 // never: it is less than 10%
	}
	samples := every(5*time.Minute, 4*day, func(time.Duration) sizing.Resources { return sizing.Resources{} })
	request := func(hours time.Duration, cpu int64) Request {
		return Request{start.Add(WarmUp + hours*time.Hour), sizing.Resources{CPU: cpu, Memory: sizing.Missing}}
	}
	for mode, want := range map[Mode][]Request{
		Recreate: {request(0, 1000), request(12, 1200), request(14, 1500)},
		InPlace:  {request(0, 1000), request(12, 1200), request(13, 1500)},
	} {
		if got := replay(samples, mode, &scripted{cpu: script}); !slices.Equal(got.Requests, want) || got.Updates != 1 {
			t.Errorf("%s: %v updates a day, %v; want %v", mode, got.Updates, got.Requests, want)
		}
	}
}

func TestEachPodGivesASampleAMinute(t *testing.T) {
	at := func(d time.Duration, pod int, cpu, memory int64) sizing.Sample {
		return sizing.Sample{At: start.Add(d), Pod: pod, CPU: cpu, Memory: memory}
	}
	r := &scripted{cpu: func(time.Duration) (int64, int64) { return 0, 100 }}
	requests := throughUpdater([]sizing.Sample{
		at(0, 0, 1, sizing.Missing), at(0, 0, sizing.Missing, 1), at(30*time.Second, 1, 2, 2), at(5*time.Minute, 0, 3, 3), at(400*day, 0, 4, 4),
	}, Recreate, r)
	counts := map[sizing.Resources]int{}
	for _, s := range r.fed {
		counts[sizing.Resources{CPU: s.CPU, Memory: s.Memory}]++
	}
	for amount, want := range map[int64]int{1: 5, 2: 15, 3: 16, 4: 1} {
		if got := counts[sizing.Resources{CPU: amount, Memory: amount}]; got != want {
			t.Errorf("sample %d was given %d times, want %d", amount, got, want)
		}
	}
	if len(requests) != 1 || !requests[0].At.Equal(start.Add(WarmUp)) {
		t.Errorf("the requests are %v, want one at the end of the warm-up", requests)
	}
}

// noisy returns three weeks of a load, give or take 5%.
func noisy(random *rand.Rand, cpu func(time.Duration) int64) []sizing.Sample {
	return every(time.Minute, 21*day, func(at time.Duration) sizing.Resources {
		return sizing.Resources{CPU: cpu(at) * (95 + random.Int64N(11)) / 100, Memory: gib}
	})
}

func TestANightlyJobIsNotEvicted(t *testing.T) {
	samples := noisy(rand.New(rand.NewPCG(1, 1)), func(at time.Duration) int64 {
		if (at+20*time.Minute)%day/time.Hour == 2 {
			return 3000
		}
		return 200
	})
	steady := replay(samples, Recreate, newHoldfast(Recreate))
	if steady.Updates > 0 || steady.CPU.Overrun > 0.005 {
		t.Errorf("under Recreate: %+v", steady)
	}
	if inPlace := replay(samples, InPlace, newHoldfast(InPlace)); inPlace.CPU.Overrun > 0.005 || inPlace.Updates > 24 || inPlace.CPU.Requested > steady.CPU.Requested/5 {
		t.Errorf("in place: %+v", inPlace.Scores)
	}
}

func TestRandomBurstsAreNotEvicted(t *testing.T) {
	for seed := range uint64(4) {
		random, until := rand.New(rand.NewPCG(seed, 2)), time.Duration(0)
		samples := noisy(random, func(at time.Duration) int64 {
			if at >= until && random.IntN(20*60) == 0 {
				until = at + 30*time.Minute
			}
			if at < until {
				return 3000
			}
			return 1000
		})
		requests := replay(samples, Recreate, newHoldfast(Recreate)).Requests
		if last := requests[len(requests)-1]; last.At.After(start.Add(4*day)) || last.CPU > 1200 {
			t.Errorf("seed %d: the requests are %v", seed, requests)
		}
	}
}

func TestAWeeklyPeakOfMemoryOverrunsOnce(t *testing.T) {
	samples := every(5*time.Minute, 28*day, func(at time.Duration) sizing.Resources {
		if at/day%7 == 6 && at%day < time.Hour {
			return sizing.Resources{CPU: 100, Memory: 4000 << 20}
		}
		return sizing.Resources{CPU: 100, Memory: 1000 << 20}
	})
	if got := kubetest.Must(Run(samples, Recreate, DefaultStock)); got.Holdfast.Memory.Overrun != 1.0/26 || got.Stock.Memory.Overrun != 4.0/26 {
		t.Errorf("of 26 days, holdfast overran on %v and stock on %v", 26*got.Holdfast.Memory.Overrun, 26*got.Stock.Memory.Overrun)
	}
}
