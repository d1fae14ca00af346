package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// A scope is a namespace and a period. Samples are after from, and not after to.
type scope struct {
	namespace string
	from, to  time.Time
}

// slot is how finely a scan tells when a series had samples.
func (s scope) slot() time.Duration {
	const mostSlots = 2000
	return (s.to.Sub(s.from) / mostSlots).Truncate(time.Hour) + time.Hour
}

// A span is whole slots of a scan, cut to its scope.
type span struct{ from, to time.Time }

func (s span) overlap(t span) time.Duration {
	return max(earlier(s.to, t.to).Sub(later(s.from, t.from)), 0)
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// A pod is what a scan found of one. That is enough to ask only for the times at which it
// ran, and to know the size of the answer.
type pod struct {
	name string
	span
	// scrapes has the count of each container.
	scrapes map[string]int
}

// samples returns the most that the pod has in a span.
func (p *pod) samples(in span, step time.Duration) int {
	total := 0
	for _, scrapes := range p.scrapes {
		total += min(scrapes, int(p.overlap(in)/step)+1)
	}
	return total
}

// A scannedSeries is one run of a container, as one scraper saw it.
type scannedSeries struct {
	labels model.Metric
	span
}

type scan struct {
	pods map[string]*pod
	// series are by pod.
	series map[string][]scannedSeries
}

// scan finds out when the named pods ran. Those without usage are left out.
func (p *Prometheus) scan(ctx context.Context, s scope, names []string) (scan, error) {
	found, slot := scan{map[string]*pod{}, map[string][]scannedSeries{}}, s.slot()
	// Query frontends move a range to whole steps, so it starts on one.
	r := promv1.Range{Start: s.from.Truncate(slot).Add(slot), End: s.to.Truncate(slot).Add(slot), Step: slot}
	for _, metric := range []string{cpuMetric, memoryMetric} {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return found.pods[name] != nil })
		for names := range slices.Chunk(names, podsPerRequest) {
			series := metric + p.containers(inNamespace(s.namespace), oneOf("pod", names))
			counts, err := p.queryRange(ctx, fmt.Sprintf("count_over_time(%s[%s])", series, model.Duration(slot)), r)
			if err != nil {
				return scan{}, err
			}
			for _, stream := range counts {
				found.add(s, stream)
			}
		}
	}
	return found, nil
}

func (found scan) add(s scope, counts *model.SampleStream) {
	if len(counts.Values) == 0 {
		return
	}
	first, last := counts.Values[0].Timestamp.Time(), counts.Values[len(counts.Values)-1].Timestamp.Time()
	seen := span{later(first.Add(-s.slot()), s.from), earlier(last, s.to)}
	if seen.to.Before(seen.from) {
		return
	}
	name := string(counts.Metric["pod"])
	p := found.pods[name]
	if p == nil {
		p = &pod{name, seen, map[string]int{}}
		found.pods[name] = p
	}
	p.span = span{earlier(p.from, seen.from), later(p.to, seen.to)}
	for _, count := range counts.Values {
		p.scrapes[string(counts.Metric["container"])] += int(count.Value)
	}
	found.series[name] = append(found.series[name], scannedSeries{counts.Metric, seen})
}
