package cluster

import (
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
)

func TestHPAMetrics(t *testing.T) {
	h := trimHPA(kubetest.Parse[autoscalingv2.HorizontalPodAutoscaler](`
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 9
  metrics:
  - containerResource: {container: app, name: cpu, target: {averageUtilization: 60}}
  - resource: {name: memory, target: {averageValue: 1Gi}}
status: {currentReplicas: 2, desiredReplicas: 2}`))
	v, vpa := &View{hpas: map[namespacedRef][]*hpa{}}, &VPA{Target: Ref{Kind: "Deployment", Name: "web"}}
	v.hpaChanged(nil, h)
	metrics := v.HPAMetrics(vpa)
	if got := metrics.For("app", "cpu"); got == nil || *got != (advice.HPA{Utilization: 60, AtMin: true}) {
		t.Errorf("for the CPU of app: %+v", got)
	}
	if metrics.For("proxy", "cpu") != nil || metrics.For("app", "memory") != nil {
		t.Error("another container, or an absolute value, does not depend on the request")
	}
	if v.hpaChanged(h, nil); len(v.HPAMetrics(vpa)) > 0 {
		t.Error("a deleted HPA still counts")
	}
}
