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
	case quiet > i.declared && gap < slowest(grace):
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

// slowest bounds the gaps that can be a pace. A slower node could not be sure to stay Ready.
func slowest(grace time.Duration) time.Duration { return grace - grace/5 }

// doubtUntil is when a hold begins over nodes that may only renew more slowly than
// their leases say. It is zero once that can be ruled out, which takes one renewal.
func (m *Monitor) doubtUntil(sum summary) time.Time {
	if sum.paceKnown || !sum.meltdown() || sum.allMarked() || m.state.phase.Held() {
		return time.Time{}
	}
	grace := m.cfg.Grace
	plausible := max(4*sum.period, grace/3) // however long the grace
	beforeDeadline := sum.firstSilence.earliest.Add(min(plausible, ScaleDownWithin(grace)-sum.period/4))
	if sum.late == sum.counted {
		return beforeDeadline
	}
	// The other nodes are about to show their pace. That is worth a part of the
	// time that dependents have to stop, to a Monitor that has only just started.
	until := sum.firstSilence.latest.Add(min(plausible, slowest(grace)))
	if !sum.slowSeen {
		until = earlier(until, m.leases.firstListedAt.Add(sum.period*3/4))
	}
	return later(beforeDeadline, until)
}
