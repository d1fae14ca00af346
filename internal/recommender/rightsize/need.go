package rightsize

import (
	"cmp"
	"math"

	"github.com/holdfast-k8s/holdfast/internal/recommender/advice"
	"github.com/holdfast-k8s/holdfast/internal/recommender/present"
)

const (
	// A request within this share of what is wanted is not worth a rollout. The VPA's updater takes the same.
	tolerance = 0.1
	// limitMargin is how far above the highest peak a new limit is.
	limitMargin = 1.2
	// core is the least to which a CPU limit is lowered. Less throttles even one thread, as at
	// start-up or within one request, and samples do not show such bursts.
	core = 1000
)

var (
	// leastChange is worth a rollout, however small the request.
	leastChange = present.Each[int64]{10, 16 << 20}
	// step is what new amounts are rounded up to.
	step = present.Each[int64]{1, 1 << 20}
)

func roundUp(amount, step int64) int64 { return (amount + step - 1) / step * step }

// A need is all that decides the size of one resource.
type need struct {
	resource present.Resource
	now      present.Size
	// target is the model's, before the floor. killedAt is a limit that was too low.
	target, floor, peak, killedAt int64
	// guaranteed keeps the request and the limit equal.
	guaranteed bool
	// raiseOnly keeps the request from falling, and fixed from changing. keepLimit keeps the limit from falling.
	raiseOnly, fixed, keepLimit bool
}

// wanted lets the floor stop a request from falling, but raise none: it is no evidence of need.
func (n need) wanted() int64 {
	return roundUp(max(n.target, min(n.floor, cmp.Or(n.now.Request, n.floor))), step[n.resource])
}

func (n need) differs(request int64) bool {
	difference := max(request-n.now.Request, n.now.Request-request)
	return difference >= leastChange[n.resource] && float64(difference) > tolerance*float64(n.now.Request)
}

func (n need) overLimit() bool { return n.now.Limit > 0 && n.target > n.now.Limit }

func (n need) underSized() bool {
	return n.overLimit() || n.now.Request > 0 && n.target > n.now.Request && n.differs(n.wanted())
}

// decide lowers a limit only to keep a pod Guaranteed: a limit reserves nothing, and one that is too low kills.
func (n need) decide() present.Size {
	then, wanted := n.now, n.wanted()
	killsAgain := n.killedAt > 0 && n.killedAt >= n.now.Limit && n.now.Limit > 0
	// A peak above both the limit and the target was of another release, and the model has let it go.
	peak := min(n.peak, max(n.now.Limit, n.target))
	safeLimit := max(wanted, int64(math.Ceil(limitMargin*float64(peak))))
	if killsAgain {
		safeLimit = max(safeLimit, advice.DefaultBump.Needed(n.killedAt))
	}
	safeLimit = roundUp(safeLimit, step[n.resource])
	tooLow := n.overLimit() || killsAgain

	if n.guaranteed {
		if n.resource == present.CPU {
			safeLimit = max(safeLimit, min(n.now.Limit, core))
		}
		// With whole cores, the kubelet's CPU manager may give the container cores of its own.
		if n.resource == present.CPU && n.now.Request%core == 0 {
			safeLimit = roundUp(safeLimit, core)
		}
		lower := safeLimit < n.now.Limit && n.differs(safeLimit) && !n.raiseOnly && !n.keepLimit
		if killsAgain || !n.fixed && (tooLow || lower) {
			return present.Size{Request: safeLimit, Limit: safeLimit}
		}
		return then
	}
	if worthIt := tooLow || n.now.Request == 0 || n.differs(wanted); worthIt && !n.fixed && (wanted > n.now.Request || !n.raiseOnly) {
		then.Request = wanted
	}
	if tooLow || then.Limit > 0 && then.Request > then.Limit {
		then.Limit = safeLimit
	}
	return then
}

// within returns the nearest size that a LimitRange admits.
func within(allowed present.Range, r present.Resource, s present.Size) present.Size {
	most := cmp.Or(allowed.Max, advice.MaxAmount)
	if s.Limit > 0 {
		s.Limit = min(max(s.Limit, allowed.Min), most)
	}
	if allowed.Ratio > 0 {
		s.Request = max(s.Request, roundUp(int64(math.Ceil(float64(s.Limit)/allowed.Ratio)), step[r]))
	}
	s.Request = min(max(s.Request, allowed.Min), cmp.Or(s.Limit, most))
	return s
}
