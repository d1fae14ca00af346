package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// The shape of the stock recommender's histograms. Importing its model for these would
// link its metrics and clientsets into every command.
const (
	stockVersion      = "v3"
	stockBuckets      = 176
	stockGrowth       = 1.05
	stockCPUBucket    = 10  // millicores in the first bucket
	stockMemoryBucket = 1e7 // bytes in the first bucket
)

// ListStock is List for the checkpoints of the stock recommender. It leaves out those
// that have no samples.
func (s Store) ListStock(ctx context.Context, namespace string, wanted func(cache.ObjectName) bool) (found []Checkpoint, err error) {
	err = s.list(ctx, vpav1.SchemeGroupVersion.WithResource("verticalpodautoscalercheckpoints"), namespace, "", func(raw json.RawMessage) {
		var object struct {
			Metadata struct{ Namespace, Name string }
			Spec     vpav1.VerticalPodAutoscalerCheckpointSpec
			Status   json.RawMessage
		}
		if json.Unmarshal(raw, &object) != nil || object.Status == nil {
			return
		}
		c := Checkpoint{VPA: cache.NewObjectName(object.Metadata.Namespace, object.Spec.VPAObjectName), Container: object.Spec.ContainerName}
		if !wanted(c.VPA) {
			return
		}
		if c.State, c.Problem = decodeStock(object.Status); c.Problem != nil {
			c.Problem = fmt.Errorf("VerticalPodAutoscalerCheckpoint %s: %w", object.Metadata.Name, c.Problem)
		}
		if c.State != nil || c.Problem != nil {
			found = append(found, c)
		}
	})
	return found, err
}

func decodeStock(raw json.RawMessage) (*State, error) {
	var status vpav1.VerticalPodAutoscalerCheckpointStatus
	if err := json.Unmarshal(raw, &status); err != nil {
		return nil, err
	}
	if status.TotalSamplesCount <= 0 || status.LastSampleStart.IsZero() {
		return nil, nil
	}
	if status.Version != stockVersion {
		return nil, fmt.Errorf("its version is %.20q, not %s", status.Version, stockVersion)
	}
	prior := sizing.Prior{First: status.FirstSampleStart.Time, Last: status.LastSampleStart.Time, Samples: status.TotalSamplesCount}
	var err error
	if prior.CPU, err = weights(status.CPUHistogram, stockCPUBucket); err != nil {
		return nil, err
	}
	if prior.Memory, err = weights(status.MemoryHistogram, stockMemoryBucket); err != nil {
		return nil, err
	}
	return &State{Model: *sizing.FromPrior(prior), FirstSample: prior.First, LastSample: prior.Last, LastKill: status.LastUpdateTime.Time}, nil
}

func weights(histogram vpav1.HistogramCheckpoint, firstBucket float64) (buckets []sizing.Weighted, _ error) {
	for _, i := range slices.Sorted(maps.Keys(histogram.BucketWeights)) {
		if i < 0 || i >= stockBuckets {
			return nil, fmt.Errorf("a histogram has no bucket %d", i)
		}
		if weight := histogram.BucketWeights[i]; weight > 0 {
			end := firstBucket * (math.Pow(stockGrowth, float64(i+1)) - 1) / (stockGrowth - 1)
			buckets = append(buckets, sizing.Weighted{Value: int64(math.Round(end)), Weight: float64(weight)})
		}
	}
	return buckets, nil
}
