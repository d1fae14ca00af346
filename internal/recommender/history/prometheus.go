package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	cpuMetric    = "container_cpu_usage_seconds_total"
	memoryMetric = "container_memory_working_set_bytes"

	// One request is for this many pods and steps. Prometheus allows 11,000 steps.
	podsPerRequest  = 50
	stepsPerRequest = 4000
	// maxSamples bounds the result of one query, to about 100 MiB.
	maxSamples = 2_000_000
	// slowestScrape is the longest scrape interval that Prometheus itself works with.
	slowestScrape = 5 * time.Minute
)

// Prometheus reads the past usage of containers. It is safe for concurrent use.
type Prometheus struct {
	api        promv1.API
	name       string // the URL without anything secret
	matchers   []matcher
	step       time.Duration
	maxSamples int
	warn       func(string)
	warned     sync.Map
	progress   func()
}

// NewPrometheus checks the options. It makes no request.
func NewPrometheus(o PrometheusOptions) (*Prometheus, error) {
	address, user, err := o.address()
	if err != nil {
		return nil, err
	}
	if o.Step < 0 || o.Step%time.Second != 0 {
		return nil, fmt.Errorf("--prometheus-step must be a positive number of whole seconds, not %v", o.Step)
	}
	if o.Timeout < 0 {
		return nil, fmt.Errorf("--prometheus-timeout must be positive, not %v", o.Timeout)
	}
	matchers, err := parseSelector(o.Selector)
	if err != nil {
		return nil, err
	}
	httpClient, err := o.client(user)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: address.String(), Client: httpClient})
	if err != nil {
		return nil, err
	}
	return &Prometheus{
		api:  promv1.NewAPI(client),
		name: address.Scheme + "://" + address.Host + address.EscapedPath(),
		// A pod's own cgroup has no container name, and its pause container none or "POD".
		matchers:   append(matchers, matcher{"container", "!=", ""}, matcher{"container", "!=", "POD"}),
		step:       cmp.Or(o.Step, DefaultStep),
		maxSamples: maxSamples,
		warn:       o.Warn,
		progress:   o.Progress,
	}, nil
}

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

var errTooManySamples = errors.New("too many samples")

// Containers returns the usage of the query's pods, in order of pod and container.
//
// A sample's memory is the peak of its step. Its CPU is the rate between the last
// two scrapes, which is what metrics.k8s.io would have said then: a mean over the
// step would hide the bursts that a request must cover. So a longer step biases
// neither, and the step is doubled for as long as the result would be too large.
func (p *Prometheus) Containers(ctx context.Context, q Query) ([]PodSeries, error) {
	pods := slices.Clone(q.Pods)
	if pattern, ok := q.Workload.PodPattern(); ok {
		past, err := p.labelValues(ctx, "pod", q.From, q.To, matcher{"namespace", "=", q.Namespace}, matcher{"pod", "=~", pattern})
		if err != nil {
			return nil, err
		}
		pods = append(pods, past...)
	}
	slices.Sort(pods)
	q.Pods = slices.Compact(pods)
	for step := p.step; ; step *= 2 {
		series, err := p.read(ctx, q, step)
		if !errors.Is(err, errTooManySamples) || step >= q.To.Sub(q.From) {
			return series, err
		}
	}
}

func (p *Prometheus) read(ctx context.Context, q Query, step time.Duration) ([]PodSeries, error) {
	// Steps are counted back from To, so that the newest usage is never left out.
	last := q.To.Truncate(time.Second)
	first := last.Add(-(last.Sub(q.From) - 1).Truncate(step))
	found := readings{samples: map[podContainer][]sizing.Sample{}, oneCluster: !p.selectsCluster()}
	for pods := range slices.Chunk(q.Pods, podsPerRequest) {
		cpuQuery, memoryQuery := p.queries(q.Namespace, pods, step)
		for start := first; start.After(q.From) && !start.After(last); start = start.Add(stepsPerRequest * step) {
			r := promv1.Range{Start: start, End: start.Add(min(last.Sub(start), (stepsPerRequest-1)*step)), Step: step}
			cpu, err := p.matrix(ctx, cpuQuery, r)
			if err != nil {
				return nil, err
			}
			memory, err := p.matrix(ctx, memoryQuery, r)
			if err != nil {
				return nil, err
			}
			if err := found.add(cpu, memory); err != nil {
				return nil, err
			}
			if found.count > p.maxSamples {
				return nil, fmt.Errorf("%w in the namespace %q, even at a step of %v", errTooManySamples, q.Namespace, step)
			}
		}
	}
	var series []PodSeries
	for _, c := range slices.SortedFunc(maps.Keys(found.samples), podContainer.compare) {
		series = append(series, PodSeries{q.Namespace, c.pod, c.container, found.samples[c]})
	}
	return series, nil
}

// queries take the largest of a container's series, never their sum: there is one
// for each job that scrapes it, and one for each restart.
func (p *Prometheus) queries(namespace string, pods []string, step time.Duration) (cpu, memory string) {
	quoted := make([]string, len(pods))
	for i, pod := range pods {
		quoted[i] = regexp.QuoteMeta(pod)
	}
	selector := p.selector(matcher{"namespace", "=", namespace}, matcher{"pod", "=~", strings.Join(quoted, "|")})
	const largest = "max by (cluster, pod, container) "
	// The earlier of two scrapes may be before the step. The later must be in it, or a
	// container would go on using CPU after its end.
	cpu = fmt.Sprintf(largest+"(irate(%[1]s[%[2]s]) and count_over_time(%[1]s[%[3]s]))",
		cpuMetric+selector, model.Duration(step+slowestScrape), model.Duration(step))
	memory = fmt.Sprintf(largest+"(max_over_time(%s[%s]))", memoryMetric+selector, model.Duration(step))
	return cpu, memory
}

func (p *Prometheus) selector(more ...matcher) string {
	var parts []string
	for _, m := range slices.Concat(p.matchers, more) {
		parts = append(parts, m.String())
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func (p *Prometheus) selectsCluster() bool {
	return slices.ContainsFunc(p.matchers, func(m matcher) bool { return m.label == "cluster" })
}

func (p *Prometheus) matrix(ctx context.Context, query string, r promv1.Range) (model.Matrix, error) {
	value, warnings, _, err := p.api.QueryRange(ctx, query, r)
	if err := p.afterRequest(warnings, err); err != nil {
		return nil, err
	}
	matrix, ok := value.(model.Matrix)
	if !ok {
		return nil, fmt.Errorf("query %s: the answer is not a matrix", p.name)
	}
	return matrix, nil
}

func (p *Prometheus) labelValues(ctx context.Context, label string, from, to time.Time, matchers ...matcher) ([]string, error) {
	selector := p.selector(matchers...)
	values, warnings, _, err := p.api.LabelValues(ctx, label, []string{cpuMetric + selector, memoryMetric + selector}, from, to)
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = string(value)
	}
	return names, p.afterRequest(warnings, err)
}

// afterRequest passes progress and warnings on, and makes an error fit for a log or a terminal.
func (p *Prometheus) afterRequest(warnings promv1.Warnings, err error) error {
	if p.progress != nil {
		p.progress()
	}
	for _, warning := range warnings {
		if _, said := p.warned.LoadOrStore(warning, true); !said && p.warn != nil {
			p.warn(fmt.Sprintf("%.300q", warning))
		}
	}
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*promv1.Error](err); ok {
		if answer.Type == promv1.ErrBadResponse {
			return fmt.Errorf("query %s: the answer is not that of a Prometheus: %.300q", p.name, answer.Msg)
		}
		return fmt.Errorf("query %s: it answered %.300q", p.name, answer.Msg)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err // Without the URL, whose parameters may be secret.
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("query %s: no answer in time; see --prometheus-timeout: %w", p.name, err)
	}
	return fmt.Errorf("query %s: %w", p.name, err)
}

type podContainer struct {
	pod, container string
}

func (c podContainer) compare(d podContainer) int {
	return cmp.Or(cmp.Compare(c.pod, d.pod), cmp.Compare(c.container, d.container))
}

// readings joins the answers for CPU and memory into samples.
type readings struct {
	samples map[podContainer][]sizing.Sample
	count   int
	// With oneCluster, all series must be of the same cluster.
	oneCluster bool
	cluster    model.LabelValue
}

// add takes the answers for one range, which is later than any before for these pods.
func (r *readings) add(cpu, memory model.Matrix) error {
	points := map[podContainer][]point{}
	for i, stream := range slices.Concat(cpu, memory) {
		cluster := stream.Metric["cluster"]
		if r.cluster = cmp.Or(r.cluster, cluster); r.oneCluster && cluster != "" && cluster != r.cluster {
			return fmt.Errorf("the series are of several clusters, such as %q and %q; choose one with --prometheus-selector", r.cluster, cluster)
		}
		c := podContainer{string(stream.Metric["pod"]), string(stream.Metric["container"])}
		for _, pair := range stream.Values {
			p, value := point{at: pair.Timestamp.UnixNano(), cpu: sizing.Missing, memory: sizing.Missing}, float64(pair.Value)
			switch isCPU := i < len(cpu); {
			case isCPU && value >= 0 && value*1000 <= sizing.MostCPU:
				p.cpu = int32(math.Round(value * 1000))
			case !isCPU && value >= 0 && value <= sizing.MostMemory:
				p.memory = int64(math.Round(value))
			default:
				continue // NaN, or nothing that a container can use.
			}
			points[c] = append(points[c], p)
		}
	}
	for c, points := range points {
		slices.SortFunc(points, point.compare)
		samples := peaks(points)
		r.samples[c] = append(r.samples[c], samples...)
		r.count += len(samples)
	}
	return nil
}
