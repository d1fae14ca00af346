package cluster

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// Usage is one answer of the metrics API.
type Usage map[ContainerName]Measurement

// A ContainerName names one container of one pod.
type ContainerName struct {
	Pod       cache.ObjectName
	Container string
}

// A Measurement is a sample, timed by its node's clock, and the length of time before
// that which it covers.
type Measurement struct {
	sizing.Sample
	Window time.Duration
}

// Usage reads the usage of all pods in a namespace, or in all if it is empty.
func (c *Client) Usage(ctx context.Context, namespace string) (Usage, error) {
	var list metricsv1beta1.PodMetricsList
	request := c.Request(http.MethodGet, metricsv1beta1.SchemeGroupVersion.WithResource("pods"), namespace)
	if err := request.Timeout(requestTimeout).MaxRetries(0).Do(ctx).Into(&list); err != nil {
		return nil, err
	}
	return usageOf(list.Items), nil
}

func usageOf(pods []metricsv1beta1.PodMetrics) Usage {
	usage := make(Usage, len(pods))
	for i := range pods {
		pod := &pods[i]
		for _, c := range pod.Containers {
			// A running container has memory. Without any, the zero CPU beside it is
			// no measurement either.
			sample := sizing.Sample{At: pod.Timestamp.Time, CPU: measured(c.Usage, corev1.ResourceCPU), Memory: measured(c.Usage, corev1.ResourceMemory)}
			if sample.Memory == 0 {
				sample.Memory = sizing.Missing
			}
			if !sample.At.IsZero() && (sample.CPU > 0 || sample.Memory > 0) {
				usage[ContainerName{cache.MetaObjectToName(pod), c.Name}] = Measurement{sample, pod.Window.Duration}
			}
		}
	}
	return usage
}

// measured takes an impossible amount, as from a counter that wrapped, for none.
func measured(usage corev1.ResourceList, name corev1.ResourceName) int64 {
	q, ok := usage[name]
	if amount := advice.Amount(name, q); ok && q.Sign() >= 0 && amount < advice.MaxAmount {
		return amount
	}
	return sizing.Missing
}
