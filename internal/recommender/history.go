package recommender

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/recommender/checkpoint"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// wantHistory has the past of a VPA read, if there is a Prometheus. It needs s.mu.
func (t *term) wantHistory(name cache.ObjectName, s *subject) {
	if t.opts.Prometheus != nil {
		s.fetching = true
		t.histories.Add(name)
	}
}

// fetchHistory reads the past of a VPA from Prometheus. Live usage is learned
// meanwhile, so a Prometheus that is down delays nothing else.
func (t *term) fetchHistory(ctx context.Context, name cache.ObjectName) error {
	s := t.subject(name)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	vpa := s.vpa
	s.mu.Unlock()
	pods, err := t.view.Pods(vpa)
	if errors.Is(err, cluster.ErrLookingUp) {
		return err
	}
	now := time.Now()
	query := history.Query{
		Namespace: name.Namespace,
		Workload:  history.Workload{Kind: vpa.Target.Kind, Name: vpa.Target.Name},
		From:      now.Add(-t.opts.HistoryLength),
		To:        now,
	}
	for _, pod := range pods {
		query.Pods = append(query.Pods, pod.Name)
	}
	series, err := t.opts.Prometheus.Containers(ctx, query)
	past := replay(series, t.view.Hold(name.Namespace))

	defer t.refresh(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetching = false
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		t.metrics.errors.WithLabelValues(readingHistory.label).Inc()
		t.warnOnce(s, historyNotRead, "Going by live usage until Prometheus answers: "+err.Error())
		return err
	case s.vpa.Target != vpa.Target:
		t.wantHistory(name, s)
		return nil
	}
	// Prometheus also has init containers, and those of the past.
	anyContainer := len(s.containers) == 0
	for container, state := range past {
		if anyContainer || s.containers[container] != nil {
			s.container(container).adopt(state, time.Now())
		}
	}
	return nil
}

// replay returns what each container would have learned from the series.
func replay(series []history.PodSeries, hold cluster.Hold) map[string]*checkpoint.State {
	samples := map[string][]sizing.Sample{}
	for _, s := range series {
		samples[s.Container] = append(samples[s.Container], s.Samples...)
	}
	states := map[string]*checkpoint.State{}
	for container, samples := range samples {
		slices.SortStableFunc(samples, func(a, b sizing.Sample) int { return a.At.Compare(b.At) })
		states[container] = new(checkpoint.State)
		for _, sample := range samples {
			learn(states[container], sample, hold.Touches(cluster.Measurement{Sample: sample}))
		}
	}
	return states
}
