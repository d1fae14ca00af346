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

// queueHistory queues a read of a VPA's past usage, if there is a Prometheus. It needs s.mu.
func (l *leaderSession) queueHistory(name cache.ObjectName, s *vpaState) {
	if l.opts.Prometheus != nil {
		s.fetching = true
		l.histories.Add(name)
	}
}

// fetchHistory reads the past of a VPA from Prometheus. Live usage is learned
// meanwhile, so a Prometheus that is down delays nothing else.
func (l *leaderSession) fetchHistory(ctx context.Context, name cache.ObjectName) error {
	s := l.state(name)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	vpa := s.vpa
	s.mu.Unlock()
	pods, err := l.view.Pods(vpa)
	if errors.Is(err, cluster.ErrLookingUp) {
		return err
	}
	now := time.Now()
	query := history.Query{
		Namespace: name.Namespace,
		Workload:  history.Workload{Kind: vpa.Target.Kind, Name: vpa.Target.Name},
		From:      now.Add(-l.opts.HistoryLength),
		To:        now,
	}
	for _, pod := range pods {
		query.Pods = append(query.Pods, pod.Name)
	}
	series, err := l.opts.Prometheus.Containers(ctx, query)
	past := replay(series, vpa.CountsFrom(now), l.view.Hold(name.Namespace))

	defer l.refresh(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fetching = false
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		l.metrics.errors.WithLabelValues(readingHistory.label).Inc()
		l.warnOnce(s, historyNotRead, "Going by live usage until Prometheus answers: "+err.Error())
		return err
	case s.vpa.Target != vpa.Target:
		l.queueHistory(name, s)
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

// replay returns what each container would have learned from the series, from a time on.
func replay(series []history.PodSeries, from time.Time, hold cluster.Hold) map[string]*checkpoint.State {
	samples := map[string][]sizing.Sample{}
	for _, s := range series {
		for _, sample := range s.Samples {
			if !sample.At.Before(from) {
				samples[s.Container] = append(samples[s.Container], sample)
			}
		}
	}
	states := map[string]*checkpoint.State{}
	for container, samples := range samples {
		slices.SortStableFunc(samples, func(a, b sizing.Sample) int { return a.At.Compare(b.At) })
		states[container] = new(checkpoint.State)
		for _, sample := range samples {
			learn(states[container], sample, hold.Overlaps(cluster.Measurement{Sample: sample}))
		}
	}
	return states
}
