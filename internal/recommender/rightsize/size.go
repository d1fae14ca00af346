package rightsize

import (
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

func isGuaranteed(sizes present.Each[present.Size]) bool {
	return !slices.ContainsFunc(sizes[:], func(s present.Size) bool { return s.Limit == 0 || s.Request != s.Limit })
}

// A sizer makes the rows of one workload, which may not have been found.
type sizer struct {
	*group
	// floor is a container's share of the pod's.
	floor      sizing.Resources
	guaranteed bool
}

func newSizer(g *group) sizer {
	w := g.workload
	if w == nil {
		return sizer{group: g, floor: sizing.Floor.Share(max(len(g.usages), 1))}
	}
	s, running := sizer{group: g, guaranteed: w.Pod == present.Each[present.Size]{}}, 0
	for _, c := range w.Containers {
		s.guaranteed = s.guaranteed && isGuaranteed(c.Sizes)
		if c.Role != present.Init {
			running++
		}
	}
	s.floor = sizing.Floor.Share(max(running, 1))
	return s
}

func (s sizer) rows() (rows []row) {
	for _, u := range s.usages {
		rows = append(rows, s.container(u))
	}
	if pod, ok := s.pod(rows); ok {
		rows = append(rows, pod)
	}
	return rows
}

func (s sizer) hasPodLevel(r present.Resource) bool { return s.workload.Pod[r] != present.Size{} }

func (s sizer) need(u usage, r present.Resource) need {
	n := need{
		resource: r, target: r.Of(u.recommended.Target), floor: r.Of(s.floor), peak: r.Of(u.peak),
		guaranteed: s.guaranteed, raiseOnly: u.short,
	}
	if u.present != nil {
		n.now, n.fixed = u.present.Sizes[r], u.present.Autoscaled[r]
	}
	if r == present.Memory {
		n.killedAt, n.raiseOnly = u.killedAt, n.raiseOnly || u.killed()
		// The limit may have been raised for a kill, at a peak that no scrape saw.
		n.keepLimit = u.present != nil && !s.workload.AllKillsKnown
	}
	return n
}

func (s sizer) container(u usage) row {
	row := row{name: u.name, container: u.container, pods: u.pods, figures: u.figures(s.floor), history: u.span}
	row.note(shortHistory, u.short)
	for _, r := range present.Resources {
		if u.known[r] {
			row.changes[r].wanted = s.need(u, r).wanted()
		}
	}
	if u.present == nil {
		return row
	}
	row.workload = s.workload
	isInit := u.present.Role == present.Init
	row.note(oomKilled, u.killed())
	row.note(initContainer, isInit)
	for _, r := range present.Resources {
		n, c := s.need(u, r), &row.changes[r]
		c.now, c.then, c.reserves = n.now, n.now, !isInit && !s.hasPodLevel(r)
		row.note(podLevel, s.hasPodLevel(r))
		// A container without a request of its own shares the pod's.
		if !u.known[r] || isInit && (r == present.CPU || u.killedAt == 0) || s.hasPodLevel(r) && n.now.Request == 0 {
			continue
		}
		if decided := n.decide(); decided != n.now {
			c.then = within(s.workload.Allowed[r], r, decided)
			row.note(limitRange, c.then != decided)
		}
		row.note(underSized, n.underSized())
		row.note(noRequest, n.now.Request == 0)
		row.note(autoscaled, n.fixed)
		row.note(guaranteed, n.guaranteed)
		row.note(noPatch, c.changed() && (!s.workload.Patchable || !u.present.Patchable))
	}
	return row
}
