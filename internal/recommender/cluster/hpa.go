package cluster

import (
	"cmp"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
)

// An hpa is a trimmed HorizontalPodAutoscaler.
type hpa struct {
	metav1.ObjectMeta
	target  namespacedRef
	metrics HPAMetrics
}

// HPAMetrics are the utilizations on which HPAs scale one workload. A target that is an
// absolute value is not among them, since it does not move with the request.
type HPAMetrics []hpaMetric

type hpaMetric struct {
	advice.HPA
	resource  corev1.ResourceName
	container string // empty for all of them
}

func trimHPA(full *autoscalingv2.HorizontalPodAutoscaler) *hpa {
	ref, replicas := full.Spec.ScaleTargetRef, full.Status.DesiredReplicas
	h := &hpa{ObjectMeta: minimalMeta(full), target: namespacedRef{full.Namespace, newRef(ref.APIVersion, ref.Kind, ref.Name)}}
	add := func(resource corev1.ResourceName, container string, target autoscalingv2.MetricTarget) {
		if utilization := ptr.Deref(target.AverageUtilization, 0); utilization > 0 {
			// Without replicas in its status it has not yet acted.
			atMin := replicas > 0 && max(replicas, full.Status.CurrentReplicas) <= ptr.Deref(full.Spec.MinReplicas, 1)
			h.metrics = append(h.metrics, hpaMetric{advice.HPA{Utilization: utilization, AtMin: atMin, AtMax: replicas >= full.Spec.MaxReplicas}, resource, container})
		}
	}
	for _, m := range full.Spec.Metrics {
		switch {
		case m.Resource != nil:
			add(m.Resource.Name, "", m.Resource.Target)
		case m.ContainerResource != nil:
			add(m.ContainerResource.Name, m.ContainerResource.Container, m.ContainerResource.Target)
		}
	}
	return h
}

// For returns nil unless an HPA scales on this resource of this container.
func (metrics HPAMetrics) For(container string, resource corev1.ResourceName) *advice.HPA {
	for i, m := range metrics {
		if m.resource == resource && cmp.Or(m.container, container) == container {
			return &metrics[i].HPA
		}
	}
	return nil
}

func (v *View) hpaChanged(old, updated *hpa) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if old != nil {
		v.hpas[old.target] = slices.DeleteFunc(v.hpas[old.target], func(h *hpa) bool { return h.Name == old.Name })
		if len(v.hpas[old.target]) == 0 {
			delete(v.hpas, old.target)
		}
	}
	if updated != nil {
		v.hpas[updated.target] = append(v.hpas[updated.target], updated)
	}
}

// HPAMetrics returns those of a VPA's target.
func (v *View) HPAMetrics(vpa *VPA) (metrics HPAMetrics) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, h := range v.hpas[namespacedRef{vpa.Namespace, vpa.Target}] {
		metrics = append(metrics, h.metrics...)
	}
	return metrics
}
