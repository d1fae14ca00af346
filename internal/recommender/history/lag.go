package history

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// cAdvisor reads a counter every 10 to 20 seconds, and serves it with the time of that
// reading. A scraper that ignores those timestamps, as vmagent does by default, stores
// values that lag behind their times by up to longestLag. The rate between two scrapes
// then swings from nothing to twice the real one, which looks like bursts.
const longestLag = 20 * time.Second

// One pod of each workload is examined for that: its last day, or all of it if it has few scrapes.
const (
	examinedPeriod = 24 * time.Hour
	fewScrapes     = 2000
	// daysPerRequest is how many pods' last days one request has.
	daysPerRequest = 50
)

// findLag sets lagging for the workloads whose CPU counters lag.
func (p *Prometheus) findLag(ctx context.Context, s scope, workloads []*workload) error {
	// Workloads that are examined over the same period share a query.
	var periods []span
	pods, owner := map[span][]string{}, map[string]*workload{}
	for _, w := range workloads {
		scrapes := func(p *pod) int { return min(p.samples(p.span, time.Second), fewScrapes) }
		examined := slices.MaxFunc(w.pods, func(a, b *pod) int { return cmp.Or(cmp.Compare(scrapes(a), scrapes(b)), a.to.Compare(b.to)) })
		period := span{s.from, s.to}
		if scrapes(examined) == fewScrapes {
			period = span{later(examined.to.Add(-examinedPeriod), s.from), examined.to}
		}
		if pods[period] == nil {
			periods = append(periods, period)
		}
		pods[period], owner[examined.name] = append(pods[period], examined.name), w
	}
	for _, period := range periods {
		size := podsPerRequest
		if period != (span{s.from, s.to}) {
			size = daysPerRequest
		}
		for names := range slices.Chunk(pods[period], size) {
			series := cpuMetric + p.containers(inNamespace(s.namespace), oneOf("pod", names))
			raw, err := queryAt[model.Matrix](ctx, p, series+lookBack(period.to.Sub(period.from)), period.to)
			if err != nil {
				return err
			}
			for _, counter := range raw {
				if w := owner[string(counter.Metric["pod"])]; w != nil {
					w.lagging = max(w.lagging, laggingInterval(counter.Values))
				}
			}
		}
	}
	return nil
}

// lookBack is the range of a PromQL selector.
func lookBack(d time.Duration) string {
	return fmt.Sprintf("[%s]", model.Duration(max(d.Truncate(time.Second), time.Second)))
}

// laggingInterval returns the scrape interval of a counter whose rate swings mostly
// because of lag, and zero for any other.
func laggingInterval(counter []model.SamplePair) time.Duration {
	var (
		gaps  []time.Duration
		rates []float64
	)
	for i := 1; i < len(counter); i++ {
		if gap, used := counter[i].Timestamp.Sub(counter[i-1].Timestamp), float64(counter[i].Value-counter[i-1].Value); gap > 0 && used >= 0 {
			gaps, rates = append(gaps, gap), append(rates, used/gap.Seconds())
		}
	}
	if len(rates) < 8 {
		return 0
	}
	// cAdvisor's own timestamps are seconds off any regular interval.
	slices.Sort(gaps)
	if gaps[len(gaps)*3/4]-gaps[len(gaps)/4] > time.Second {
		return 0
	}
	// What one scrape lacks, the next has too much. So neighbours differ more than rates
	// that are two apart, by 22% if there is nothing else. In real usage they differ less.
	var neighbours, twoApart float64
	for i := range len(rates) - 2 {
		if sum := rates[i] + rates[i+1] + rates[i+2]; sum > 0 {
			neighbours += (math.Abs(rates[i]-rates[i+1]) + math.Abs(rates[i+1]-rates[i+2])) / 2 / sum
			twoApart += math.Abs(rates[i]-rates[i+2]) / sum
		}
	}
	const rounding = 0.001
	if neighbours < 1.06*twoApart+rounding*float64(len(rates)) {
		return 0
	}
	return gaps[len(gaps)/2].Round(time.Second)
}
