package rollouts

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	kindDeployment  = "Deployment"
	kindStatefulSet = "StatefulSet"
	kindDaemonSet   = "DaemonSet"
	kindAutoscaler  = "HorizontalPodAutoscaler"
)

// Metrics count what waits. They exist, at zero, on a replica that does not lead.
type Metrics struct{ waiting *prometheus.GaugeVec }

// NewMetrics registers the metrics.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	waiting := promauto.With(registerer).NewGaugeVec(prometheus.GaugeOpts{
		Name: "holdfast_hold_waiting_workloads", Help: "Workloads whose rollout, and autoscalers whose scale-down, waits for held nodes.",
	}, []string{"kind"})
	for _, kind := range []string{kindDeployment, kindStatefulSet, kindDaemonSet, kindAutoscaler} {
		waiting.WithLabelValues(kind)
	}
	return &Metrics{waiting}
}
