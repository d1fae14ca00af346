package backtest

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	updaterconfig "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/config"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/priority"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/limitrange"
	vpautil "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// repeatFor is how long a pod's last sample stands in for those that the history lacks. In
// a cluster there is one a minute, and stock's bounds depend on their number.
const repeatFor = 15 * time.Minute

var stockUpdater = updaterconfig.DefaultUpdaterConfig()

// throughUpdater returns the requests of one pod that is created after the warm-up. Once
// a minute the updater looks at it, and then the recommender reads the usage of all pods.
func throughUpdater(samples []sizing.Sample, mode Mode, r recommender) (requests []Request) {
	var (
		start, end = samples[0].At, samples[len(samples)-1].At
		created    = start.Add(WarmUp)
		pod        = pod{mode: mode}
		latest     []sizing.Sample // of each pod
	)
	for now := start; !now.After(end); now = now.Add(time.Minute) {
		if !now.Before(created) {
			if recommended := floored(r.Recommend()); len(requests) == 0 || pod.isPicked(recommended, now) {
				pod.update(recommended.Target, now)
				requests = append(requests, Request{At: now, Resources: recommended.Target})
			}
		}

		arrived := 0
		for arrived < len(samples) && !samples[arrived].At.After(now) {
			arrived++
		}
		latest, samples = lastOfEachPod(append(latest, samples[:arrived]...), now.Add(-repeatFor)), samples[arrived:]
		for _, s := range latest {
			s.At = now
			r.Add(s)
		}
		// In a gap no pod runs, so there is none to update.
		if len(latest) == 0 && len(samples) > 0 && len(requests) > 0 {
			now = now.Add((samples[0].At.Sub(now) - 1).Truncate(time.Minute))
		}
	}
	return requests
}

// lastOfEachPod merges the samples of each pod into one with its newest amounts, and drops
// the pods that have none since the given time. It reuses the slice.
func lastOfEachPod(samples []sizing.Sample, since time.Time) []sizing.Sample {
	slices.SortStableFunc(samples, func(a, b sizing.Sample) int { return a.Pod - b.Pod })
	kept := samples[:0]
	for _, s := range samples {
		last := len(kept) - 1
		switch {
		case s.At.Before(since):
		case last < 0 || kept[last].Pod != s.Pod:
			kept = append(kept, s)
		default:
			// CPU and memory may come in rows of their own, at about the same time.
			if together := s.At.Sub(kept[last].At) < time.Minute; together && s.CPU == sizing.Missing {
				s.CPU = kept[last].CPU
			} else if together && s.Memory == sizing.Missing {
				s.Memory = kept[last].Memory
			}
			kept[last] = s
		}
	}
	return kept
}

// A pod is what the updater knows of one.
type pod struct {
	mode    Mode
	request sizing.Resources
	started time.Time
	// spared is the last question to which the updater said no. Asking takes most of the time
	// of a replay, and the question rarely changes.
	spared question
}

// A question has all that the updater's answer depends on.
type question struct {
	request, target   sizing.Resources
	withinBounds, old bool
}

func (p *pod) update(request sizing.Resources, now time.Time) {
	if p.request = request; p.mode == Recreate || p.started.IsZero() {
		p.started = now
	}
}

// isPicked asks the stock updater's priority calculator, with its default flags.
func (p *pod) isPicked(r sizing.Recommendation, now time.Time) bool {
	q := question{
		request: p.request, target: r.Target,
		withinBounds: p.request.AtLeast(r.Lower) == p.request && r.Upper.AtLeast(p.request) == r.Upper,
		old:          now.Sub(p.started) >= stockUpdater.PodLifetimeUpdateThreshold,
	}
	if q == p.spared {
		return false
	}

	const name = "app"
	vpa := &vpav1.VerticalPodAutoscaler{
		Spec: vpav1.VerticalPodAutoscalerSpec{UpdatePolicy: &vpav1.PodUpdatePolicy{UpdateMode: new(vpav1.UpdateMode(p.mode))}},
		Status: vpav1.VerticalPodAutoscalerStatus{Recommendation: &vpav1.RecommendedPodResources{
			ContainerRecommendations: []vpav1.RecommendedContainerResources{
				{ContainerName: name, LowerBound: advice.List(r.Lower), Target: advice.List(r.Target), UpperBound: advice.List(r.Upper)},
			},
		}},
	}
	calculator := priority.NewUpdatePriorityCalculator(vpa, priority.UpdateConfig{
		MinChangePriority:          stockUpdater.DefaultUpdateThreshold,
		PodLifetimeUpdateThreshold: stockUpdater.PodLifetimeUpdateThreshold,
		EvictAfterOOMThreshold:     stockUpdater.EvictAfterOOMThreshold,
	}, vpautil.NewCappingRecommendationProcessor(limitrange.NewNoopLimitsCalculator()), priority.NewProcessor())
	calculator.AddPod(&corev1.Pod{
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: name, Resources: corev1.ResourceRequirements{Requests: advice.List(p.request)}}}},
		Status: corev1.PodStatus{StartTime: new(metav1.NewTime(p.started))},
	}, now, nil)
	picked := len(calculator.GetSortedPods(priority.NewDefaultPodEvictionAdmission())) > 0
	if !picked {
		p.spared = q
	}
	return picked
}
