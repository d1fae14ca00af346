package backtest

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const gib = 1 << 30

var start = time.Date(2026, 3, 2, 9, 17, 0, 0, time.UTC)

// flat has a sample every half hour.
func flat(d time.Duration, cpu, memory int64) (samples []sizing.Sample) {
	for at := time.Duration(0); at < d; at += 30 * time.Minute {
		samples = append(samples, sizing.Sample{At: start.Add(at), CPU: cpu, Memory: memory})
	}
	return samples
}

// echo recommends the last sample, which makes scores easy to work out by hand.
type echo struct{ last sizing.Sample }

func (e *echo) Add(s sizing.Sample) { e.last = s }

func (e *echo) Recommend() (sizing.Recommendation, sizing.Known) {
	return sizing.Recommendation{Target: sizing.Resources{CPU: e.last.CPU, Memory: e.last.Memory}}, sizing.Known{CPU: true, Memory: true}
}

func TestScores(t *testing.T) {
	samples := flat(4*day, 100, gib) // 96 are scored, from index 96 on.
	samples[10].CPU = 9000           // in the warm-up
	samples[100].CPU = 150           // on the hour: an overrun, and no request follows it
	samples[111].CPU = 110           // an overrun, then an hour at 110, which is no change
	samples[121].CPU = 1             // unused 99, then an hour at the floor: 2 overruns and 2 changes
	samples[130].CPU = sizing.Missing
	samples[102].Memory = 2 * gib // two overruns on one day of the two
	samples[104].Memory = 2 * gib

	got := replay(samples, Hourly, new(echo))
	const requested = 91*100 + 2*110 + 2*25
	want := Scores{
		CPU:     Score{Samples: 95, Slack: (2*10 + 99.0) / requested, Overrun: 4.0 / 95, Changes: 1, Requested: requested},
		Memory:  Score{Samples: 96, Overrun: 0.5, Requested: 96 * gib},
		Updates: 2,
	}
	if got.Scores != want {
		t.Errorf("the scores are\n%+v, want\n%+v", got.Scores, want)
	}
}

func TestChangesAreFromTheLastCountedValue(t *testing.T) {
	var creeping tally
	for _, request := range []int64{100, 106, 112, 118, 124} {
		creeping.set(request)
	}
	if creeping.changes != 2 {
		t.Errorf("%d changes, want those to 112 and 124", creeping.changes)
	}
}

func TestRequestsAreHourlyAcrossGapsAndFloored(t *testing.T) {
	samples := slices.Delete(flat(3*day, 1, sizing.Missing), 100, 120)
	r := kubetest.Must(Run(samples, Hourly, DefaultStock))
	for _, o := range []Outcome{r.Holdfast, r.Stock} {
		if len(o.Requests) != 24 || o.CPU.Samples != 28 || o.Memory != (Score{}) {
			t.Fatalf("%d requests and %+v, want 24, 28 samples of CPU and no memory", len(o.Requests), o.Scores)
		}
		for i, got := range o.Requests {
			want := Request{start.Add(WarmUp + time.Duration(i)*time.Hour), sizing.Resources{CPU: 25, Memory: sizing.Missing}}
			if got != want {
				t.Errorf("request %d is %+v, want %+v", i, got, want)
			}
		}
	}
}

func TestStockOptions(t *testing.T) {
	samples := flat(3*day, 1000, gib)
	for i := 0; i < len(samples); i += 4 {
		samples[i].CPU = 2000
	}
	samples[60].Memory = 2 * gib
	for opts, want := range map[StockOptions]sizing.Resources{
		DefaultStock: {CPU: 2300, Memory: 2 * gib * 115 / 100},
		{Margin: 0, CPUPercentile: 0.5, MemoryPercentile: 0.9}: {CPU: 1000, Memory: 2 * gib},
		{Margin: 1, CPUPercentile: 0.9, MemoryPercentile: 0.2}: {CPU: 4000, Memory: 2 * gib},
	} {
		// Stock rounds up to a bucket, of 5% and a little.
		got := kubetest.Must(Run(samples, Hourly, opts)).Stock.Requests[0]
		if got.CPU < want.CPU || got.CPU > want.CPU*107/100 || got.Memory < want.Memory || got.Memory > want.Memory*107/100 {
			t.Errorf("%+v gives %+v, want just above %+v", opts, got.Resources, want)
		}
	}
}

func TestStockSeesEveryPod(t *testing.T) {
	var samples []sizing.Sample
	for _, s := range flat(3*day, 100, gib) {
		samples = append(samples, s, sizing.Sample{At: s.At, CPU: 2000, Memory: gib, Pod: 1})
	}
	if got := kubetest.Must(Run(samples, Hourly, DefaultStock)).Stock.CPU; got.Overrun != 0 {
		t.Errorf("the busier pod overruns: %+v", got)
	}
}

func TestStockKeepsADailyPeakForEachPod(t *testing.T) {
	// No two pods are measured at the same time, and one in twenty is large.
	var samples []sizing.Sample
	for _, s := range flat(3*day, 100, gib) {
		for s.Pod = range 20 {
			s.At = s.At.Add(time.Second)
			samples = append(samples, s)
		}
		samples[len(samples)-1].Memory = 4 * gib
	}
	if got := kubetest.Must(Run(samples, Hourly, DefaultStock)).Stock.Requests[0].Memory; got > 2*gib {
		t.Errorf("stock requests %d, though the 90th percentile of the pods' peaks is %d", got, gib)
	}
}

func TestNoRequestKnowsOfLaterSamples(t *testing.T) {
	calm := flat(3*day, 1000, gib)
	want := kubetest.Must(Run(calm, Hourly, DefaultStock))
	const hours = 5
	wild := slices.Clone(calm)
	for i := 2 * (48 + hours); i < len(wild); i++ { // from the very time of a request on
		wild[i].CPU, wild[i].Memory = 9000, 9*gib
	}
	got := kubetest.Must(Run(wild, Hourly, DefaultStock))
	for _, o := range [][2]Outcome{{got.Holdfast, want.Holdfast}, {got.Stock, want.Stock}} {
		got, want := o[0].Requests, o[1].Requests
		if !slices.Equal(got[:hours+1], want[:hours+1]) || got[hours+1] == want[hours+1] {
			t.Errorf("the requests are %v, want them to part from %v only after hour %d", got, want, hours)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, samples := range [][]sizing.Sample{nil, flat(WarmUp, 1, 1)} {
		if _, err := Run(samples, Hourly, DefaultStock); !errors.Is(err, ErrTooShort) {
			t.Errorf("%d samples give %v", len(samples), err)
		}
	}
	enough := flat(WarmUp+time.Minute, 1, 1)
	kubetest.Must(Run(enough, Hourly, DefaultStock))
	if _, err := Run(append(enough, sizing.Sample{At: start.AddDate(1000, 0, 0)}), Hourly, DefaultStock); !errors.Is(err, ErrTooLong) {
		t.Errorf("a thousand years give %v", err)
	}
	if _, err := Run(append(enough, enough[0]), Hourly, DefaultStock); err == nil || !strings.Contains(err.Error(), "sorted") {
		t.Errorf("unsorted samples give %v", err)
	}
	for name, opts := range map[string]StockOptions{"margin": {math.NaN(), 0.9, 0.9}, "CPU percentile": {0, 90, 0.9}, "memory percentile": {0, 0.9, 0}} {
		if _, err := Run(enough, Hourly, opts); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%+v gives %v", opts, err)
		}
	}
}

func TestSummarize(t *testing.T) {
	result := func(holdfast, stock Score) Result {
		return Result{Holdfast: Outcome{Scores: Scores{CPU: holdfast}}, Stock: Outcome{Scores: Scores{CPU: stock}}}
	}
	got := Summarize([]Result{
		result(Score{Samples: 10, Slack: 0.25, Overrun: 0.5, Changes: 1, Requested: 100}, Score{Samples: 10, Requested: 50}),
		result(Score{Samples: 90, Slack: 0.75, Changes: 2, Requested: 200}, Score{Samples: 90, Requested: 550}),
		{}, // Not scored, and so in no mean.
	})
	want := Summary{
		Workloads: 3,
		Holdfast:  Scores{CPU: Score{Samples: 100, Slack: 0.5, Overrun: 0.25, Changes: 1.5, Requested: 300}},
		Stock:     Scores{CPU: Score{Samples: 100, Requested: 600}},
		Reserved:  Reserved{CPU: 0.5},
	}
	if got != want {
		t.Errorf("the summary is\n%+v, want\n%+v", got, want)
	}
}
