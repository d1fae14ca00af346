package recommender

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/cluster"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// roomyLimit is the least ratio of a CPU limit to its request under which CPU follows the load:
// twice, less rounding. A tighter limit throttles each rise, and so hides it from the model.
const roomyLimit = 1.9

// decide returns the status that should follow the published one. It needs s.mu.
func (s *vpaState) decide(published advice.Status, snap snapshot, settings advice.Settings) advice.Status {
	circumstances := advice.Circumstances{NoPods: len(snap.pods) == 0, FetchingHistory: s.fetching, Held: snap.hold.Active()}
	if snap.unsupported != nil {
		circumstances.Unsupported = snap.unsupported.Error()
	}

	specs := largestSpecs(snap.pods)
	pod := advice.Pod{Budget: snap.budget.Requests, LargestNode: snap.largestNode}
	for _, name := range slices.Sorted(maps.Keys(s.containers)) {
		c, spec := s.caseOf(name, specs[name], published.Container(name), snap, settings), specs[name]
		if !s.containers[name].absent() && !c.Policy.Off() {
			pod.Containers = append(pod.Containers, c)
		} else {
			pod.Others = sizing.Resources{CPU: pod.Others.CPU + spec.Request.CPU, Memory: pod.Others.Memory + spec.Request.Memory}
		}
	}
	for i := range pod.Containers {
		pod.Containers[i].Floor = settings.Floor.Share(len(pod.Containers))
	}

	var containers []advice.Container
	for i, decided := range pod.Decide() {
		if c := pod.Containers[i]; !decided.Empty() {
			containers = append(containers, decided)
			circumstances.Young = circumstances.Young || s.containers[decided.Name].young()
			circumstances.SharedWithHPA = circumstances.SharedWithHPA || c.Policy.CPU.Controlled && c.CPU.HPA != nil || c.Policy.Memory.Controlled && c.Memory.HPA != nil
		}
	}
	return published.Next(containers, circumstances, s.vpa.Generation, snap.now)
}

func (s *vpaState) caseOf(name string, spec cluster.Container, published advice.Container, snap snapshot, settings advice.Settings) advice.Case {
	c, policy := s.containers[name], s.policy(settings, name)
	// Whoever resets a VPA distrusts its figures, and the requests that came from them.
	wasReset := snap.now.Sub(s.vpa.CountsFrom(snap.now)) < day
	if wasReset && c.FirstSample.IsZero() && c.LastKill.IsZero() {
		published = advice.Container{Name: name}
	}
	if spec.Name == "" {
		// Between two runs of a CronJob, the next pod's request is the last target.
		spec.Request = sizing.Resources{CPU: published.CPU.Target, Memory: published.Memory.Target}
	}
	if spec.Request.CPU == 0 && slices.ContainsFunc(snap.pods, func(p *cluster.Pod) bool { return p.Boosted && !p.Finished }) {
		// So is that of a pod whose boost ends.
		spec.Request.CPU = published.CPU.Target
	}
	unsure := c.young() && !wasReset && s.vpa.Mode != vpav1.UpdateModeOff
	unsureOfMemory := unsure && c.LastKill.IsZero()
	// The updater evicts a pod that lacks a request which is recommended. One that has none at
	// all gains even from a guess.
	if spec.Request != (sizing.Resources{}) {
		policy.CPU.Controlled = policy.CPU.Controlled && (!unsure || spec.Request.CPU > 0 || published.CPU.Target > 0)
		policy.Memory.Controlled = policy.Memory.Controlled && (!unsureOfMemory || spec.Request.Memory > 0 || published.Memory.Target > 0)
	}

	inPlace := (s.vpa.Mode == vpav1.UpdateModeInPlaceOrRecreate || s.vpa.Mode == vpav1.UpdateModeInPlace) && !spec.Sidecar &&
		!slices.ContainsFunc(snap.pods, func(p *cluster.Pod) bool { return p.Restarts && !p.Finished })
	if policy.ScalesLimits {
		inPlace = inPlace && (spec.Limit.CPU == 0 || float64(spec.Limit.CPU) >= roomyLimit*float64(spec.Request.CPU))
		policy = policy.AtMost(sizing.Resources{
			CPU:    requestAtLimit(spec.Request.CPU, spec.Limit.CPU, snap.budget.Limit.CPU),
			Memory: requestAtLimit(spec.Request.Memory, spec.Limit.Memory, snap.budget.Limit.Memory),
		})
	}
	return advice.Case{
		Model: &c.Model, Policy: policy, Published: published, InPlace: inPlace, Sidecar: spec.Sidecar,
		// A few minutes of usage must not reduce a recommendation that rests on a longer history.
		Held:   snap.hold.Active() || s.fetching || c.keepsInherited() && !wasReset,
		CPU:    advice.Present{Request: spec.Request.CPU, Unsure: unsure, HPA: snap.hpa.For(name, corev1.ResourceCPU)},
		Memory: advice.Present{Request: spec.Request.Memory, Unsure: unsureOfMemory, HPA: snap.hpa.For(name, corev1.ResourceMemory)},
	}
}

// requestAtLimit returns the request at which a limit that keeps its ratio reaches podLimit,
// or zero if there is none.
func requestAtLimit(request, limit, podLimit int64) int64 {
	if limit == 0 {
		return 0
	}
	return int64(float64(podLimit) * (float64(request) / float64(limit)))
}

// largestSpecs returns each container with the largest requests that a running pod has for
// it, and the limits that go with them.
func largestSpecs(pods []*cluster.Pod) map[string]cluster.Container {
	specs := map[string]cluster.Container{}
	for _, pod := range pods {
		if pod.Finished {
			continue
		}
		for _, c := range pod.Containers {
			spec := specs[c.Name]
			spec.Name, spec.Sidecar = c.Name, c.Sidecar
			if c.Request.CPU > spec.Request.CPU && !pod.Boosted {
				spec.Request.CPU, spec.Limit.CPU = c.Request.CPU, c.Limit.CPU
			}
			if c.Request.Memory > spec.Request.Memory {
				spec.Request.Memory, spec.Limit.Memory = c.Request.Memory, c.Limit.Memory
			}
			specs[c.Name] = spec
		}
	}
	return specs
}
