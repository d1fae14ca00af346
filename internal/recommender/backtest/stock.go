package backtest

import (
	"fmt"

	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// StockOptions are the stock recommender's flags that shape its target.
type StockOptions struct {
	Margin           float64 // --recommendation-margin-fraction
	CPUPercentile    float64 // --target-cpu-percentile
	MemoryPercentile float64 // --target-memory-percentile
}

// DefaultStock holds the stock recommender's defaults.
var DefaultStock = StockOptions{Margin: 0.15, CPUPercentile: 0.9, MemoryPercentile: 0.9}

// Validate reports the first option that is out of range.
func (o StockOptions) Validate() error {
	// The comparisons are written so that NaN fails them.
	fraction := func(p float64) bool { return p > 0 && p <= 1 }
	margin := o.Margin >= 0 && o.Margin <= 10
	switch {
	case !margin:
		return fmt.Errorf("the stock margin is %v; it must be from 0 to 10, such as 0.15", o.Margin)
	case !fraction(o.CPUPercentile):
		return fmt.Errorf("the stock CPU percentile is %v; it must be above 0 and at most 1, such as 0.9", o.CPUPercentile)
	case !fraction(o.MemoryPercentile):
		return fmt.Errorf("the stock memory percentile is %v; it must be above 0 and at most 1, such as 0.9", o.MemoryPercentile)
	}
	return nil
}

// The VPA sets this global on first use, without a lock, and workloads may be
// replayed in parallel.
var _ = model.GetAggregationsConfig()

// Stock is the VPA's own model of one container of a workload.
type Stock struct {
	recommender logic.PodResourceRecommender
	aggregate   *model.AggregateContainerState
	known       sizing.Known
	pods        map[int]*model.ContainerState
}

// NewStock returns a stock model without history. The options must be valid.
func NewStock(o StockOptions) *Stock {
	return &Stock{
		aggregate: model.NewAggregateContainerState(),
		pods:      map[int]*model.ContainerState{},
		recommender: logic.CreatePodResourceRecommender(logic.RecommendationConfig{
			SafetyMarginFraction:       o.Margin,
			TargetCPUPercentile:        o.CPUPercentile,
			LowerBoundCPUPercentile:    0.5,
			UpperBoundCPUPercentile:    0.95,
			ConfidenceIntervalCPU:      day,
			TargetMemoryPercentile:     o.MemoryPercentile,
			LowerBoundMemoryPercentile: 0.5,
			UpperBoundMemoryPercentile: 0.95,
			ConfidenceIntervalMemory:   day,
		}),
	}
}

// Add feeds a sample. Samples come in the order of their times.
func (s *Stock) Add(sample sizing.Sample) {
	pod := s.pods[sample.Pod]
	if pod == nil {
		pod = model.NewContainerState(nil, s.aggregate)
		s.pods[sample.Pod] = pod
	}

	// The VPA discards negative usage, which is what sizing.Missing is.
	add := func(resource model.ResourceName, usage int64) bool {
		return pod.AddSample(&model.ContainerUsageSample{MeasureStart: sample.At, Usage: model.ResourceAmount(usage), Resource: resource})
	}
	s.known.CPU = add(model.ResourceCPU, sample.CPU) || s.known.CPU
	s.known.Memory = add(model.ResourceMemory, sample.Memory) || s.known.Memory
}

// Recommend returns the stock recommendation before floors.
func (s *Stock) Recommend() (sizing.Recommendation, sizing.Known) {
	r := s.recommender.GetRecommendedPodResources(model.ContainerNameToAggregateStateMap{"": s.aggregate})[""]
	convert := func(r model.Resources) sizing.Resources {
		return sizing.Resources{CPU: int64(r[model.ResourceCPU]), Memory: int64(r[model.ResourceMemory])}
	}
	return sizing.Recommendation{Lower: convert(r.LowerBound), Target: convert(r.Target), Upper: convert(r.UpperBound)}, s.known
}
