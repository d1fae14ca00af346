package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	// stepsPerRequest is a week of minutes. Prometheus allows 11,000.
	stepsPerRequest = 10_080
	// samplesPerRequest keeps an answer to about 5 MiB.
	samplesPerRequest = 200_000
	requestsAtOnce    = 4
	// slowestScrape is the longest scrape interval that Prometheus itself works with.
	slowestScrape = 5 * time.Minute
)

// A Query is for the pods that are named in Pods, and for those that have had
// names of Workload's. Either may be empty.
type Query struct {
	Namespace string
	Pods      []string
	Workload  Workload
	// Samples are after From, and not after To.
	From, To time.Time
}

// A PodSeries is the usage of one container of one pod, over all its restarts.
type PodSeries struct {
	Namespace, Pod, Container string
	// Samples are in order of time. A step without a scrape has none.
	Samples []sizing.Sample
}

// Containers returns the usage of the query's pods, in order of pod and container.
//
// A sample's memory is the peak of its step. Its CPU is the rate between the last
// two scrapes, which is what metrics.k8s.io would have said then: a mean over the
// step would hide the bursts that a request must cover. So a longer step biases
// neither, and the step is doubled for as long as the result would be too large.
func (p *Prometheus) Containers(ctx context.Context, q Query) ([]PodSeries, error) {
	pods := slices.Clone(q.Pods)
	if pattern, ok := q.Workload.PodPattern(); ok {
		past, err := p.labelValues(ctx, "pod", q.From, q.To, inNamespace(q.Namespace), matcher{"pod", "=~", pattern})
		if err != nil {
			return nil, err
		}
		pods = append(pods, past...)
	}
	slices.Sort(pods)
	pods = slices.Compact(pods)
	s := scope{q.Namespace, q.From, q.To}
	found, err := p.scan(ctx, s, pods)
	if err != nil {
		return nil, err
	}
	w, err := p.newWorkload(s, found, pods)
	if err != nil || len(w.pods) == 0 {
		return nil, err
	}
	usage, err := p.read(ctx, s, []*workload{w})
	return usage[w], err
}

// A workload is pods whose usage is read alike.
type workload struct {
	pods []*pod
	step time.Duration
	// samples is the most that it has at that step.
	samples int
	// lagging is the scrape interval if its CPU counters lag, or zero.
	lagging time.Duration
}

func (p *Prometheus) newWorkload(s scope, found scan, names []string) (*workload, error) {
	var (
		w      workload
		series []scannedSeries
	)
	for _, name := range names {
		if pod := found.pods[name]; pod != nil {
			w.pods, series = append(w.pods, pod), append(series, found.series[name]...)
		}
	}
	if err := p.checkOneCluster(series, s.slot()); err != nil {
		return nil, err
	}
	for w.step = p.step; ; w.step *= 2 {
		w.samples = 0
		for _, pod := range w.pods {
			w.samples += pod.samples(pod.span, w.step)
		}
		if w.samples <= p.maxSamples {
			return &w, nil
		} else if w.step >= s.to.Sub(s.from) {
			return nil, fmt.Errorf("too many samples in the namespace %q, even at a step of %v", s.namespace, w.step)
		}
	}
}

// A method is how some pods are read. Those that have the same can share requests.
type method struct{ step, lagging time.Duration }

// A request is for the usage of some pods, and then has the answers.
type request struct {
	method
	pods        []string
	steps       promv1.Range
	cpu, memory model.Matrix
}

// read returns the usage of workloads, each in order of pod and container.
func (p *Prometheus) read(ctx context.Context, s scope, workloads []*workload) (map[*workload][]PodSeries, error) {
	if err := p.findLag(ctx, s, workloads); err != nil {
		return nil, err
	}
	pods, owner := map[method][]*pod{}, map[string]*workload{}
	for _, w := range workloads {
		m := method{w.step, w.lagging}
		pods[m] = append(pods[m], w.pods...)
		for _, pod := range w.pods {
			owner[pod.name] = w
		}
	}
	var requests []*request
	for m, pods := range pods {
		requests = append(requests, m.plan(s, pods)...)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for _, r := range requests {
		cpu, memory := r.queries(p.containers(inNamespace(s.namespace), oneOf("pod", r.pods)))
		for query, answer := range map[string]*model.Matrix{cpu: &r.cpu, memory: &r.memory} {
			group.Go(func() (err error) {
				*answer, err = p.queryRange(ctx, query, r.steps)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}

	samples := map[podContainer][]sizing.Sample{}
	for _, r := range requests {
		for c, points := range r.points() {
			samples[c] = append(samples[c], peaks(points)...)
		}
		r.cpu, r.memory = nil, nil
	}
	usage := map[*workload][]PodSeries{}
	for _, c := range slices.SortedFunc(maps.Keys(samples), podContainer.compare) {
		usage[owner[c.pod]] = append(usage[owner[c.pod]], PodSeries{s.namespace, c.pod, c.container, samples[c]})
	}
	return usage, nil
}

// plan returns requests that cover the times at which the pods ran. Those of one pod are in order of time.
func (m method) plan(s scope, pods []*pod) []*request {
	// Steps are counted back from the end, so that the newest usage is never left out.
	last := s.to.Truncate(time.Second)
	stepAt := func(t time.Time) time.Time { return last.Add(-max(last.Sub(t), 0).Truncate(m.step)) }
	slices.SortStableFunc(pods, func(a, b *pod) int { return a.from.Compare(b.from) })

	var requests []*request
	for start := stepAt(s.from.Add(1)); start.After(s.from) && !start.After(last); start = start.Add(stepsPerRequest * m.step) {
		end := start.Add(min(last.Sub(start), (stepsPerRequest-1)*m.step))
		var (
			r       *request
			samples int
		)
		for _, pod := range pods {
			from, to := later(stepAt(pod.from), start), earlier(stepAt(pod.to), end)
			if to.Before(from) {
				continue
			}
			more := pod.samples(span{from, to}, m.step)
			if r == nil || len(r.pods) == podsPerRequest || samples+more > samplesPerRequest {
				r, samples = &request{method: m, steps: promv1.Range{Start: from, End: to, Step: m.step}}, 0
				requests = append(requests, r)
			}
			r.pods, r.steps.End, samples = append(r.pods, pod.name), later(r.steps.End, to), samples+more
		}
	}
	return requests
}

// queries take the largest of a container's series, never their sum: there is one
// for each job that scrapes it, and one for each restart.
func (m method) queries(selector string) (cpu, memory string) {
	const largest = "max by (pod, container) "
	counter := cpuMetric + selector
	// The earlier of two scrapes may be before the step.
	rate := fmt.Sprintf("irate(%s%s)", counter, lookBack(m.step+slowestScrape))
	if m.lagging > 0 {
		// The slope of five minutes, or of eight scrapes, has little of the lag left. A shorter burst still counts
		// for as much as it certainly was. The label keeps the two apart until max takes one.
		rate = fmt.Sprintf(`(deriv(%s%s) or label_replace(%s * %.3f, "holdfast_bound", "lower", "", ""))`,
			counter, lookBack(max(5*time.Minute, 8*m.lagging)), rate, float64(m.lagging)/float64(m.lagging+longestLag))
	}
	// The last scrape must be in the step, or a container would go on using CPU after its end.
	cpu = fmt.Sprintf(largest+"(%s and ignoring (holdfast_bound) count_over_time(%s%s))", rate, counter, lookBack(m.step))
	memory = fmt.Sprintf(largest+"(max_over_time(%s%s))", memoryMetric+selector, lookBack(m.step))
	return cpu, memory
}

type podContainer struct {
	pod, container string
}

func containerOf(labels model.Metric) podContainer {
	return podContainer{string(labels["pod"]), string(labels["container"])}
}

func (c podContainer) compare(d podContainer) int {
	return cmp.Or(cmp.Compare(c.pod, d.pod), cmp.Compare(c.container, d.container))
}

// points returns the answers for CPU and memory, in order of time.
func (r *request) points() map[podContainer][]point {
	points := map[podContainer][]point{}
	for i, stream := range slices.Concat(r.cpu, r.memory) {
		c := containerOf(stream.Metric)
		found := slices.Grow(points[c], len(stream.Values))
		for _, pair := range stream.Values {
			p, value := point{at: pair.Timestamp.UnixNano(), cpu: sizing.Missing, memory: sizing.Missing}, float64(pair.Value)
			switch isCPU := i < len(r.cpu); {
			case isCPU && value >= 0 && value*1000 <= sizing.MostCPU:
				p.cpu = int32(math.Round(value * 1000))
			case !isCPU && value >= 0 && value <= sizing.MostMemory:
				p.memory = int64(math.Round(value))
			default:
				continue // NaN, or nothing that a container can use.
			}
			found = append(found, p)
		}
		if len(found) > 0 {
			points[c] = found
		}
	}
	for _, points := range points {
		slices.SortFunc(points, point.compare)
	}
	return points
}
