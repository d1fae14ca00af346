package advice

import (
	"cmp"
	"slices"

	"github.com/holdfast-k8s/holdfast/internal/recommender/sizing"
)

const (
	// nodeShare of the largest node is the most that a margin or an OOM kill may ask for. The
	// rest is for its DaemonSets.
	nodeShare = 0.9
	// largerNode is how far above a node's allocatable amount usage can be, with all that the
	// node reserves for itself.
	largerNode = 1.25
)

// A Pod is all that decides the recommendations for its containers. Zero amounts mean none.
type Pod struct {
	Containers []Case
	// Others is what the containers that get no recommendation request together.
	Others sizing.Resources
	// Budget is what its pod-level resources allow the containers to request together.
	Budget sizing.Resources
	// LargestNode has the most that any node can allocate.
	LargestNode sizing.Resources
}

// Decide returns what to publish for each container. The targets fit the pod and a node together.
func (p Pod) Decide() []Container {
	decided := make([]Container, len(p.Containers))
	for i, c := range p.Containers {
		decided[i] = c.Decide()
	}
	for _, r := range resources {
		room, limited := p.room(r)
		if !limited {
			continue
		}
		targets, requests := make([]int64, len(decided)), make([]int64, len(decided))
		for i, c := range p.Containers {
			if _, present := r.rule(&p.Containers[i]); !c.Sidecar {
				targets[i], requests[i] = r.figures(&decided[i]).Target, present.Request
			}
		}
		for i, most := range share(room, targets, requests) {
			if f := r.figures(&decided[i]); !p.Containers[i].Sidecar {
				f.Lower, f.Target, f.Upper = min(f.Lower, most), min(f.Target, most), min(f.Upper, most)
			}
		}
	}
	return decided
}

// A resourceKind picks CPU or memory.
type resourceKind struct {
	amount  func(sizing.Resources) int64
	figures func(*Container) *Figures
	rule    func(*Case) (Rule, Present)
}

var resources = []resourceKind{
	{
		func(r sizing.Resources) int64 { return r.CPU },
		func(c *Container) *Figures { return &c.CPU },
		func(c *Case) (Rule, Present) { return c.Policy.CPU, c.CPU },
	},
	{
		func(r sizing.Resources) int64 { return r.Memory },
		func(c *Container) *Figures { return &c.Memory },
		func(c *Case) (Rule, Present) { return c.Policy.Memory, c.Memory },
	},
}

// room returns what the containers with a recommendation may have together, if there is a limit.
func (p Pod) room(r resourceKind) (_ int64, limited bool) {
	fixed, used := r.amount(p.Others), int64(0)
	for i, c := range p.Containers {
		switch rule, present := r.rule(&p.Containers[i]); {
		case !rule.Controlled || c.Sidecar:
			fixed += present.Request
		case present.mayStand() && c.Model.Needed() == 0:
			used += max(r.amount(c.Model.Peak()), present.Request)
		default:
			used += r.amount(c.Model.Peak())
		}
	}
	room := cmp.Or(r.amount(p.Budget), MaxAmount)
	// Usage or fixed requests that fit on no node show that a larger one comes and goes.
	if node := r.amount(p.LargestNode); float64(used) <= largerNode*float64(node) && float64(fixed) < nodeShare*float64(node) {
		room = min(room, node, max(int64(nodeShare*float64(node)), fixed+used))
	}
	return max(room-fixed, 0), room < MaxAmount
}

// share returns a cap for each target, under which they add up to no more than room. Only what
// the present requests leave is for raises. Else one container's crash loop would take another's
// memory, and have it killed too.
func share(room int64, targets, requests []int64) []int64 {
	kept, raises := make([]int64, len(targets)), make([]int64, len(targets))
	for i, target := range targets {
		kept[i] = min(target, requests[i])
	}
	mostKept := fairCap(kept, room)
	for i, target := range targets {
		kept[i] = min(kept[i], mostKept)
		raises[i], room = target-kept[i], room-kept[i]
	}
	mostRaise := fairCap(raises, room)
	for i := range kept {
		kept[i] += mostRaise
	}
	return kept
}

// fairCap returns the highest cap under which the amounts add up to no more than room. So the
// largest give way, and the others keep what they need.
func fairCap(amounts []int64, room int64) int64 {
	rest := room
	for i, amount := range slices.Sorted(slices.Values(amounts)) {
		if even := rest / int64(len(amounts)-i); amount > even {
			return even
		}
		rest -= amount
	}
	return room
}
