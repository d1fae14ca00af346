package rightsize

import (
	"cmp"
	"slices"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

// pod returns the row for pod-level resources, if the workload has any. The API server
// refuses a pod whose containers ask for more than those.
func (s sizer) pod(containers []row) (row, bool) {
	w, i := s.workload, slices.IndexFunc(containers, func(r row) bool { return r.workload != nil })
	if i < 0 || w.Pod == (present.Each[present.Size]{}) {
		return row{}, false
	}
	name := strings.TrimSuffix(containers[i].name, "/"+containers[i].container) + "/(pod)"
	pod := row{name: name, workload: w, history: containers[i].history, pods: containers[i].pods}
	var now present.Each[present.Size]
	for _, r := range present.Resources {
		if s.hasPodLevel(r) {
			now[r] = present.Size{Request: cmp.Or(w.Pod[r].Request, s.aggregate(r, nil).Request, w.Pod[r].Limit), Limit: w.Pod[r].Limit}
		}
	}
	for _, r := range present.Resources {
		if !s.hasPodLevel(r) {
			continue
		}
		n := s.podNeed(r, now[r])
		n.guaranteed = isGuaranteed(now)
		then, least := n.decide(), s.aggregate(r, containers)
		then.Request = max(then.Request, least.Request)
		if then.Limit > 0 {
			then.Limit = max(then.Limit, then.Request, least.Limit)
		}
		if n.guaranteed {
			then.Request = then.Limit
		}
		pod.changes[r] = change{now: now[r], then: then, wanted: n.wanted(), reserves: true}
		pod.note(oomKilled, n.killedAt > 0)
		pod.note(underSized, n.underSized())
		pod.note(autoscaled, n.fixed)
		pod.note(guaranteed, n.guaranteed)
		pod.note(noPatch, then != now[r] && !w.Patchable)
	}
	return pod, true
}

// podNeed is the sum of the containers' needs.
func (s sizer) podNeed(r present.Resource, now present.Size) need {
	pod := need{resource: r, now: now, floor: r.Of(sizing.Floor)}
	for _, c := range s.workload.Containers {
		i := slices.IndexFunc(s.usages, func(u usage) bool { return u.present != nil && u.present.Name == c.Name && u.known[r] })
		switch {
		case c.Role == present.Init:
		case i < 0:
			pod.raiseOnly = true
		default:
			n := s.need(s.usages[i], r)
			pod.target, pod.peak = pod.target+n.target, pod.peak+n.peak
			pod.raiseOnly, pod.fixed, pod.keepLimit = pod.raiseOnly || n.raiseOnly, pod.fixed || n.fixed, n.keepLimit
			if n.now.Limit == 0 && n.killedAt <= now.Limit {
				pod.killedAt = max(pod.killedAt, n.killedAt)
			}
		}
	}
	return pod
}

// aggregate returns the most that the containers request at one time, and the largest
// of their limits, after the changes in rows. It holds whether or not one without a patch is changed.
func (s sizer) aggregate(r present.Resource, rows []row) present.Size {
	var (
		most    present.Size
		running int64
	)
	for _, c := range s.workload.Containers {
		size := c.Sizes[r]
		if i := slices.IndexFunc(rows, func(row row) bool { return row.workload != nil && row.container == c.Name }); i >= 0 {
			if size = rows[i].changes[r].then; !c.Patchable {
				size = present.Size{Request: max(size.Request, c.Sizes[r].Request), Limit: max(size.Limit, c.Sizes[r].Limit)}
			}
		}
		most = present.Size{Request: max(most.Request, running+size.Request), Limit: max(most.Limit, size.Limit)}
		if c.Role != present.Init {
			running += size.Request
		}
	}
	return most
}
