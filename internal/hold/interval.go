package hold

import "time"

// confirmations is how many equal gaps in a row show that a kubelet renews slowly.
// Fewer may be cuts, and to take those for its pace would make the next hold late.
const confirmations = 3

// interval is what has been seen of the time between one node's renewals. That can
// be longer than its lease says: up to 1.33, a kubelet writes the duration only once.
type interval struct {
	declared  time.Duration // a quarter of the lease's duration
	punctual  bool          // it has been seen to keep to that
	gap       time.Duration // the last longer one since
	repeats   int           // how often in a row
	confirmed time.Duration // a gap that has been repeated enough, or zero
	presumed  bool          // gap is all that is known of the node, so it stands until the next
}

// observe takes the time between two renewals by the node's clock, and for how much
// of it the lease was seen not to change. Without that, renewals may have been missed.
func (i *interval) observe(gap, quiet, grace time.Duration) {
	i.presumed = false
	switch {
	case gap <= 0: // its clock was set back
	case gap <= i.declared+i.declared/4:
		*i = interval{declared: i.declared, punctual: true}
	case quiet > i.declared && gap < grace-grace/5: // at a slower pace it could not stay Ready for sure
		if (gap - i.gap).Abs() > gap/10 {
			i.repeats = 0
		}
		i.gap, i.repeats = gap, i.repeats+1
		if i.repeats >= confirmations {
			i.confirmed, i.punctual = gap, false
		}
		i.presumed = !i.punctual && i.confirmed == 0
	}
}

// known is R for certain, and assumed is the R by which the node is late.
func (i *interval) known() time.Duration { return max(i.declared, i.confirmed) }

func (i *interval) assumed() time.Duration {
	if i.presumed {
		return max(i.declared, i.gap)
	}
	return i.known()
}

// doubt is how long after their last renewal nodes may be taken for slow rather than
// cut off, while nothing is known of their pace. It ends before the deadline.
func doubt(declared, grace time.Duration) time.Duration {
	return min(ScaleDownWithin(grace)-declared/4, max(4*declared, grace/3))
}
