package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// samplesPerBatch is how much of small workloads is read at once, which is about 40 MiB.
const samplesPerBatch = 2 * samplesPerRequest

// A Selection says what to survey.
type Selection struct {
	// Namespaces and Workloads are names. Empty means all.
	Namespaces, Workloads []string
	// Samples are after From, and not after To.
	From, To time.Time
}

// Survey finds the workloads that have usage. A namespace that was asked for and has none is an error.
func (p *Prometheus) Survey(ctx context.Context, selection Selection) (Source, error) {
	all, err := p.labelValues(ctx, "namespace", selection.From, selection.To)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 && len(selection.Namespaces) == 0 {
		return nil, selection.noUsage("any namespace", nil)
	}
	namespaces := all
	if len(selection.Namespaces) > 0 {
		namespaces = selection.Namespaces
	}
	namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces)))
	pods := map[string][]string{}
	for _, namespace := range namespaces {
		if pods[namespace], err = p.labelValues(ctx, "pod", selection.From, selection.To, inNamespace(namespace)); err != nil {
			return nil, err
		}
	}
	var source Source
	for _, namespace := range namespaces {
		entries, err := p.surveyNamespace(ctx, scope{namespace, selection.From, selection.To}, pods[namespace], selection.Workloads)
		if err != nil {
			return nil, err
		}
		// The names of pods are those of whole blocks, so only a scan shows that none ran in the period.
		if len(selection.Namespaces) > 0 && (len(pods[namespace]) == 0 || len(entries) == 0 && len(selection.Workloads) == 0) {
			return nil, selection.noUsage(namespace, slices.DeleteFunc(all, func(other string) bool { return other == namespace }))
		}
		source = append(source, entries...)
	}
	if len(source) == 0 && len(selection.Workloads) == 0 {
		return nil, selection.noUsage("any namespace", nil)
	}
	return source, nil
}

func (s Selection) noUsage(where string, others []string) error {
	hint := ""
	if len(others) > 0 {
		hint = fmt.Sprintf("; it has them in %.300q", strings.Join(others, ", "))
	}
	return fmt.Errorf("in the %v up to %s, Prometheus has no %s or %s of a container in %s%s",
		model.Duration(s.To.Sub(s.From)), s.To.UTC().Format(time.RFC3339), cpuMetric, memoryMetric, where, hint)
}

func (p *Prometheus) surveyNamespace(ctx context.Context, s scope, pods, only []string) (Source, error) {
	var wanted []string
	podsOf := map[Workload][]string{}
	for _, pod := range pods {
		if w := WorkloadOf(pod); len(only) == 0 || slices.Contains(only, w.Name) {
			podsOf[w], wanted = append(podsOf[w], pod), append(wanted, pod)
		}
	}
	found, err := p.scan(ctx, s, wanted)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(podsOf, func(_ Workload, pods []string) bool {
		return !slices.ContainsFunc(pods, func(pod string) bool { return found.pods[pod] != nil })
	})
	var (
		source  Source
		current *batch
		ids     = slices.SortedFunc(maps.Keys(podsOf), Workload.compare)
		titles  = titles(ids)
	)
	for _, id := range ids {
		w, err := p.newWorkload(s, found, podsOf[id])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", seriesName(s.namespace, titles[id], ""), err)
		}
		if current == nil || current.samples+w.samples > samplesPerBatch {
			current = &batch{prometheus: p, scope: s}
		}
		b := current
		b.workloads, b.samples = append(b.workloads, w), b.samples+w.samples
		// Of pods that end in the same slot, the later Job has the later name.
		last := w.pods[0]
		for _, pod := range w.pods {
			if !pod.to.Before(last.to) {
				last = pod
			}
		}
		source = append(source, Entry{Workload: id.Name, Namespace: s.namespace, Kind: id.Kind, LastPod: last.name,
			Load: func(ctx context.Context) ([]Series, error) {
				pods, err := b.take(ctx, w)
				return byContainer(s.namespace, titles[id], pods), err
			}})
	}
	return source, nil
}

// A batch is neighbouring workloads that are read together, when the first is asked for.
type batch struct {
	prometheus *Prometheus
	scope
	workloads []*workload
	samples   int

	mu    sync.Mutex
	usage map[*workload][]PodSeries // of those that have not been taken
}

func (b *batch) take(ctx context.Context, w *workload) ([]PodSeries, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, ok := b.usage[w]; !ok {
		usage, err := b.prometheus.read(ctx, b.scope, b.workloads)
		if err != nil {
			return nil, err
		}
		b.usage = map[*workload][]PodSeries{}
		for _, w := range b.workloads {
			b.usage[w] = usage[w]
		}
	}
	defer delete(b.usage, w)
	return b.usage[w], nil
}

func byContainer(namespace, title string, pods []PodSeries) []Series {
	containers := map[string][][]sizing.Sample{}
	for _, pod := range pods {
		containers[pod.Container] = append(containers[pod.Container], pod.Samples)
	}
	var series []Series
	for _, container := range slices.Sorted(maps.Keys(containers)) {
		series = append(series, Series{seriesName(namespace, title, container), container, interleave(containers[container])})
	}
	return series
}
