package rightsize

import (
	"maps"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/history"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// With less history, a daily pattern has not been seen twice.
const (
	enoughHistory = 48 * time.Hour
	enoughSamples = 30
)

// A usage is what the samples of a container say.
type usage struct {
	name, container string
	span            time.Duration
	short           bool
	// pods is how many the workload has, or has on average if they run to completion.
	pods float64
	// present is nil if the container was not found.
	present *present.Container
	// recommended is before floors.
	recommended sizing.Recommendation
	known       present.Each[bool]
	peak        sizing.Resources
	// killedAt is the highest memory limit at which it was killed, and would be again.
	killedAt int64
}

func newUsage(series history.Series, w *present.Workload, c *present.Container) usage {
	u := usage{name: series.Name, container: series.Container, span: span(series.Samples), present: c}
	u.short = u.span < enoughHistory || len(series.Samples) < enoughSamples
	if c != nil {
		u.container, u.pods = c.Name, float64(w.Replicas)
		if w.Batch() {
			u.pods = meanPods(series.Samples)
		}
	}
	var model sizing.Model
	for _, s := range series.Samples {
		model.Add(s)
		u.peak = u.peak.AtLeast(sizing.Resources{CPU: s.CPU, Memory: s.Memory})
	}
	recommended, known := model.Recommend()
	u.recommended, u.known = recommended, present.Each[bool]{known.CPU, known.Memory}
	if c != nil && known.Memory {
		u.learnKills()
	}
	return u
}

// learnKills raises memory as the recommender does. A kill at a higher limit than
// the present one was of another release, or somebody has seen to it since.
func (u *usage) learnKills() {
	now := u.present.Sizes[present.Memory].Limit
	for _, limit := range u.present.KilledAt {
		size := u.peak.Memory
		if now > 0 && (limit == 0 || limit > now) {
			continue
		} else if limit > 0 {
			size = advice.SizeAtKill(0, limit, min(size, limit), 0)
		}
		u.recommended = u.recommended.AtLeast(sizing.Resources{Memory: advice.DefaultBump.Needed(size)})
		u.killedAt = max(u.killedAt, limit)
	}
}

func span(samples []sizing.Sample) time.Duration {
	return samples[len(samples)-1].At.Sub(samples[0].At)
}

func (u usage) killed() bool { return u.present != nil && len(u.present.KilledAt) > 0 }

// figures returns the recommendation of a VPA.
func (u usage) figures(floor sizing.Resources) advice.Container {
	r := u.recommended.AtLeast(floor)
	of := func(resource present.Resource) advice.Figures {
		if !u.known[resource] {
			return advice.Figures{}
		}
		target := resource.Of(r.Target)
		return advice.Figures{Lower: resource.Of(r.Lower), Target: target, Upper: resource.Of(r.Upper), Uncapped: target}
	}
	return advice.Container{Name: u.name, CPU: of(present.CPU), Memory: of(present.Memory)}
}

// meanPods returns how many pods ran on average. Each sample stands for one step of one pod.
func meanPods(samples []sizing.Sample) float64 {
	var steps []time.Duration
	first, last := map[int]time.Time{}, map[int]time.Time{}
	for _, s := range samples {
		if before, ok := last[s.Pod]; ok {
			steps = append(steps, s.At.Sub(before))
		} else {
			first[s.Pod] = s.At
		}
		last[s.Pod] = s.At
	}
	step := history.DefaultStep
	if slices.Sort(steps); len(steps) > 0 {
		step = steps[len(steps)/2]
	}
	// The period of n runs is from the start of the first to that of the one after the last.
	period := span(samples)
	if runs := slices.SortedFunc(maps.Values(first), time.Time.Compare); len(runs) > 1 {
		period = max(period, runs[len(runs)-1].Sub(runs[0])/time.Duration(len(runs)-1)*time.Duration(len(runs)))
	}
	return float64(len(samples)) * step.Hours() / max(period, 24*time.Hour).Hours()
}
