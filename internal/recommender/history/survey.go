package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// Survey finds the workloads that have usage in a period, in the given namespaces
// or, without any, in all.
func (p *Prometheus) Survey(ctx context.Context, namespaces []string, from, to time.Time) (Source, error) {
	if len(namespaces) == 0 {
		var err error
		if namespaces, err = p.labelValues(ctx, "namespace", from, to); err != nil {
			return nil, err
		}
	}
	var source Source
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		pods, err := p.labelValues(ctx, "pod", from, to, matcher{"namespace", "=", namespace})
		if err != nil {
			return nil, err
		}
		podsOf, kinds := map[Workload][]string{}, map[string]int{}
		for _, pod := range pods {
			w := workloadOf(pod)
			if podsOf[w] == nil {
				kinds[w.Name]++
			}
			podsOf[w] = append(podsOf[w], pod)
		}
		byName := func(a, b Workload) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind)) }
		for _, w := range slices.SortedFunc(maps.Keys(podsOf), byName) {
			name := w.Name
			if kinds[name] > 1 {
				name += "(" + w.Kind + ")"
			}
			source = append(source, Entry{w.Name, func(ctx context.Context) ([]Series, error) {
				return p.workload(ctx, name, Query{Namespace: namespace, Pods: podsOf[w], From: from, To: to})
			}})
		}
	}
	return source, nil
}

func (p *Prometheus) workload(ctx context.Context, name string, q Query) ([]Series, error) {
	pods, err := p.Containers(ctx, q)
	if err != nil {
		return nil, err
	}
	containers := map[string][][]sizing.Sample{}
	for _, pod := range pods {
		containers[pod.Container] = append(containers[pod.Container], pod.Samples)
	}
	var series []Series
	for _, container := range slices.Sorted(maps.Keys(containers)) {
		series = append(series, Series{seriesName(q.Namespace, name, container), interleave(containers[container])})
	}
	return series, nil
}
