package advice

import "math"

// limitReach is how far above its measured usage a container's limit is believed.
// A kill does not say whether the container or its node ran out of memory, and a
// request of a limit that was never reached may fit on no node.
const limitReach = 2

// A Bump says how much more memory a container needs than it had when it was killed:
// Ratio times as much, and Least bytes more.
type Bump struct {
	Ratio float64
	Least int64
}

// DefaultBump is the stock recommender's.
var DefaultBump = Bump{Ratio: 1.2, Least: 100 << 20}

// Off reports whether OOM kills are to raise nothing.
func (b Bump) Off() bool { return b.Ratio <= 1 && b.Least <= 0 }

// Needed returns the memory that a container needs after a kill at size.
func (b Bump) Needed(size int64) int64 {
	scaled := int64(math.Ceil(min(float64(size)*max(b.Ratio, 1), MaxAmount)))
	return min(max(scaled, size+b.Least), MaxAmount)
}

// SizeAtKill estimates the memory of a container at the moment of an OOM kill. used is
// its recent peak, and earlier the estimate at its last kill under the same limit; zero
// means none. Kills of an unchanged container reach its limit and stay there.
//
// The request is no evidence for the limit. The admission controller raises the two in
// proportion, so each raise would justify the next.
func SizeAtKill(request, limit, used, earlier int64) int64 {
	seen := max(request, used)
	if seen == 0 {
		return limit
	}
	return max(seen, min(limit, limitReach*max(used, earlier)))
}
