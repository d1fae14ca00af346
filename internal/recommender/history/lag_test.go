package history

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/prometheus"
)

// A lagCase is a day of a container's CPU, and how it is scraped.
type lagCase struct {
	cores func(second int) float64
	every int // seconds
	// fresh has the counter read at each scrape. honoured keeps the time at which cAdvisor read it.
	fresh, honoured bool
}

func steadyCore(int) float64 { return 1 }

func burstOf(minutes int) func(int) float64 {
	return func(second int) float64 {
		if second/60%(4*minutes) < minutes {
			return 3
		}
		return 1
	}
}

// restless is from 0.5 to 1.5 cores, anew in each half minute.
func restless(second int) float64 { return 0.5 + rand.New(rand.NewPCG(uint64(second/30), 1)).Float64() }

var lagCases = map[string]lagCase{
	"steady-15s":   {cores: steadyCore, every: 15},
	"steady-30s":   {cores: steadyCore, every: 30},
	"steady-60s":   {cores: steadyCore, every: 60},
	"bursts-15s":   {cores: burstOf(30), every: 15},
	"bursts-30s":   {cores: burstOf(15), every: 30},
	"honoured":     {cores: burstOf(2), every: 30, honoured: true},
	"fresh-bursts": {cores: burstOf(1), every: 30, fresh: true},
	"fresh-noise":  {cores: restless, every: 30, fresh: true},
}

const secondsInDay = 24 * 60 * 60

// cadvisorSeries reads each counter every 10 to 20 seconds, as the kubelet's cAdvisor does.
func cadvisorSeries() (all []prometheus.Series) {
	for name, c := range lagCases {
		s := prometheus.Series{Labels: map[string]string{"__name__": cpuMetric, "namespace": "lag", "pod": name, "container": "app"}}
		var (
			random, nextReading = rand.New(rand.NewPCG(1, 2)), 0
			counter             float64
			reading             prometheus.Point
		)
		for second := range secondsInDay {
			now := noon.Add(time.Duration(second)*time.Second - time.Millisecond)
			if c.fresh || second == nextReading {
				reading, nextReading = prometheus.Point{At: now, Value: counter}, second+10+random.IntN(11)
			}
			if second%c.every == 0 && c.honoured {
				s.Points = append(s.Points, reading)
			} else if second%c.every == 0 {
				s.Points = append(s.Points, prometheus.Point{At: now, Value: reading.Value})
			}
			counter += c.cores(second)
		}
		all = append(all, s)
	}
	return all
}

func testLag(t *testing.T, url string) {
	p, err := NewPrometheus(PrometheusOptions{URL: url})
	labtest.Must(t, err)
	source, err := p.Survey(t.Context(), Selection{Namespaces: []string{"lag"}, From: noon, To: noon.Add(24 * time.Hour)})
	if err != nil || len(source) != len(lagCases) {
		t.Fatalf("got %d workloads, %v", len(source), err)
	}
	for _, entry := range source {
		series, err := entry.Load(t.Context())
		labtest.Must(t, err)
		var got, want []float64
		for _, s := range series[0].Samples {
			got = append(got, float64(s.CPU)/1000)
		}
		for second := range secondsInDay {
			want = append(want, lagCases[entry.LastPod].cores(second))
		}
		slices.Sort(got)
		slices.Sort(want)
		for _, percentile := range []int{50, 90, 95} {
			ratio := got[len(got)*percentile/100] / want[len(want)*percentile/100]
			text := fmt.Sprintf("%s: percentile %d is %.3f times the real one", entry.LastPod, percentile, ratio)
			if t.Log(text); math.Abs(ratio-1) > 0.05 {
				t.Error(text)
			}
		}
	}
}
