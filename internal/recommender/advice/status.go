package advice

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// A Status is that of a VPA, in a form that is small and quick to compare.
type Status struct {
	// Containers are sorted by name.
	Containers []Container
	// Conditions are sorted by type.
	Conditions []vpav1.VerticalPodAutoscalerCondition
	// Generation is zero if the status does not say, as with an older CRD.
	Generation int64
}

// Read returns the Status of a VPA.
func Read(status vpav1.VerticalPodAutoscalerStatus) Status {
	s := Status{Conditions: slices.Clone(status.Conditions)}
	sortConditions(s.Conditions)
	if status.ObservedGeneration != nil {
		s.Generation = *status.ObservedGeneration
	}
	if status.Recommendation == nil {
		return s
	}
	for _, r := range status.Recommendation.ContainerRecommendations {
		figures := func(name corev1.ResourceName) Figures {
			return Figures{Amount(name, r.LowerBound[name]), Amount(name, r.Target[name]), Amount(name, r.UpperBound[name]), Amount(name, r.UncappedTarget[name])}
		}
		s.Containers = append(s.Containers, Container{r.ContainerName, figures(corev1.ResourceCPU), figures(corev1.ResourceMemory)})
	}
	slices.SortFunc(s.Containers, func(a, b Container) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// Container returns the recommendation for a container, which may be empty.
func (s Status) Container(name string) Container {
	if i := slices.IndexFunc(s.Containers, func(c Container) bool { return c.Name == name }); i >= 0 {
		return s.Containers[i]
	}
	return Container{Name: name}
}

// Replaces reports whether s says anything else than old.
func (s Status) Replaces(old Status) bool {
	same := func(a, b vpav1.VerticalPodAutoscalerCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.Message == b.Message
	}
	return !slices.Equal(s.Containers, old.Containers) || !slices.EqualFunc(s.Conditions, old.Conditions, same) ||
		old.Generation != 0 && old.Generation != s.Generation
}

// API returns the status as the VPA has it.
func (s Status) API() vpav1.VerticalPodAutoscalerStatus {
	status := vpav1.VerticalPodAutoscalerStatus{Conditions: s.Conditions, ObservedGeneration: &s.Generation}
	if len(s.Containers) == 0 {
		return status
	}
	status.Recommendation = new(vpav1.RecommendedPodResources)
	for _, c := range s.Containers {
		status.Recommendation.ContainerRecommendations = append(status.Recommendation.ContainerRecommendations, vpav1.RecommendedContainerResources{
			ContainerName:  c.Name,
			LowerBound:     List(sizing.Resources{CPU: c.CPU.Lower, Memory: c.Memory.Lower}),
			Target:         List(sizing.Resources{CPU: c.CPU.Target, Memory: c.Memory.Target}),
			UpperBound:     List(sizing.Resources{CPU: c.CPU.Upper, Memory: c.Memory.Upper}),
			UncappedTarget: List(sizing.Resources{CPU: c.CPU.Uncapped, Memory: c.Memory.Uncapped}),
		})
	}
	return status
}

// List returns the amounts that are above zero.
func List(r sizing.Resources) corev1.ResourceList {
	l := corev1.ResourceList{}
	if r.CPU > 0 {
		l[corev1.ResourceCPU] = quantity(corev1.ResourceCPU, r.CPU)
	}
	if r.Memory > 0 {
		l[corev1.ResourceMemory] = quantity(corev1.ResourceMemory, r.Memory)
	}
	return l
}

// Circumstances are what the conditions of a VPA tell.
type Circumstances struct {
	// Unsupported is why the target cannot be used. Empty means that it can.
	Unsupported                          string
	NoPods, Young, FetchingHistory, Held bool
	// SharedWithHPA says that an HPA scales the workload on a resource that is recommended.
	SharedWithHPA bool
}

// Next returns the status that follows s. As with the stock recommender, a condition
// other than RecommendationProvided is there only while it is true.
func (s Status) Next(containers []Container, c Circumstances, generation int64, now time.Time) Status {
	next := Status{Containers: containers, Generation: generation}
	set := func(kind vpav1.VerticalPodAutoscalerConditionType, status corev1.ConditionStatus, reason, message string) {
		since := metav1.NewTime(now)
		for _, old := range s.Conditions {
			if old.Type == kind && old.Status == status {
				since = old.LastTransitionTime
			}
		}
		next.Conditions = append(next.Conditions, vpav1.VerticalPodAutoscalerCondition{
			Type: kind, Status: status, Reason: reason, Message: message, LastTransitionTime: since, ObservedGeneration: generation,
		})
	}

	const noPods = "No pods match this VPA object"
	provided := len(containers) > 0
	switch {
	case provided && c.Held:
		set(vpav1.RecommendationProvided, corev1.ConditionTrue, "MeltdownHold", "Nothing is lowered while a workload in this namespace is held")
	case provided && c.SharedWithHPA:
		set(vpav1.RecommendationProvided, corev1.ConditionTrue, "HorizontalPodAutoscaler", "The request on which an HPA scales this workload stands, unless the HPA is at its fewest or most replicas")
	case provided:
		set(vpav1.RecommendationProvided, corev1.ConditionTrue, "", "")
	case c.NoPods:
		set(vpav1.RecommendationProvided, corev1.ConditionFalse, "NoPodsMatched", noPods)
	default:
		set(vpav1.RecommendationProvided, corev1.ConditionFalse, "NoUsage", "No usage is known of any container that the resource policy leaves on")
	}
	if c.NoPods {
		set(vpav1.NoPodsMatched, corev1.ConditionTrue, "NoPodsMatched", noPods)
	}
	if c.Unsupported != "" {
		set(vpav1.ConfigUnsupported, corev1.ConditionTrue, "BadTarget", c.Unsupported)
	}
	if c.Young {
		set(vpav1.LowConfidence, corev1.ConditionTrue, "ShortHistory", "A container has less than a day of history")
	}
	if c.FetchingHistory {
		set(vpav1.FetchingHistory, corev1.ConditionTrue, "Prometheus", "History is being read from Prometheus")
	}
	for _, old := range s.Conditions {
		if !slices.Contains(standardConditions, old.Type) {
			next.Conditions = append(next.Conditions, old)
		}
	}
	sortConditions(next.Conditions)
	return next
}

var standardConditions = []vpav1.VerticalPodAutoscalerConditionType{
	vpav1.RecommendationProvided, vpav1.NoPodsMatched, vpav1.ConfigUnsupported, vpav1.ConfigDeprecated, vpav1.LowConfidence, vpav1.FetchingHistory,
}

func sortConditions(conditions []vpav1.VerticalPodAutoscalerCondition) {
	slices.SortStableFunc(conditions, func(a, b vpav1.VerticalPodAutoscalerCondition) int { return cmp.Compare(a.Type, b.Type) })
}
