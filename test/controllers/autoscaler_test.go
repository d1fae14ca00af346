package controllers

import (
	_ "embed"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

//go:embed testdata/podmetrics.yaml
var podMetricsCRD []byte

func (r *rig) testHPA() {
	create(r.T, r.AppsV1().Deployments(r.Namespace), deployment(1))
	pod := &r.awaitPods(1)[0]

	// 30% over the target is beyond the default tolerance, but within the set one.
	r.reportMemory(pod, "130Mi")
	autoscalers := r.AutoscalingV2().HorizontalPodAutoscalers(r.Namespace)
	create(r.T, autoscalers, &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: appMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: app},
			MaxReplicas:    3,
			// Not CPU, whose samples are set aside while a pod is young.
			Metrics: []autoscalingv2.MetricSpec{{
				Type: autoscalingv2.ResourceMetricSourceType,
				Resource: &autoscalingv2.ResourceMetricSource{
					Name:   corev1.ResourceMemory,
					Target: autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: new(resource.MustParse("100Mi"))},
				},
			}},
		},
	})
	hpa := await(r.T, autoscalers, app, "the load to be read", func(h *autoscalingv2.HorizontalPodAutoscaler) bool {
		return len(h.Status.CurrentMetrics) == 1 && h.Status.CurrentMetrics[0].Resource != nil
	})
	if n := hpa.Status.DesiredReplicas; n != 1 {
		r.Fatalf("a load within the tolerance asks for %d replicas, want 1", n)
	}

	r.reportMemory(pod, "300Mi")
	r.awaitPods(3)
}

func (r *rig) reportMemory(pod *corev1.Pod, usage string) {
	r.Helper()
	r.Apply(`
apiVersion: metrics.k8s.io/v1beta1
kind: PodMetrics
metadata: {namespace: %s, name: %s, labels: {name: %[3]s}}
timestamp: %[4]q
window: 30s
containers: [{name: %[3]s, usage: {memory: %[5]s}}]
`, pod.Namespace, pod.Name, app, time.Now().Format(time.RFC3339), usage)
}
