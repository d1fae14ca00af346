package hold

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// DefaultRenewal is R for a kubelet with default settings.
	DefaultRenewal = 10 * time.Second

	// DefaultFailureFraction is dependency-watchdog's.
	DefaultFailureFraction = 0.6
	// DefaultPartialTimeout is as long as pods tolerate an unreachable node by default.
	DefaultPartialTimeout = 5 * time.Minute

	// minRenewal keeps a cluster from dictating a busy loop through its leases.
	minRenewal = time.Second

	// relapseWindow is how soon after the end of a hold a new one counts as the same
	// fault returning, and also the longest that this delays the later levels.
	relapseWindow = 5 * time.Minute

	// readyTimeout bounds the later levels' wait for renewing nodes to be Ready. A
	// kubelet can take most of a minute longer to report its status than to renew.
	readyTimeout = 2 * time.Minute

	// monitorPeriod is how often a controller manager looks for nodes to mark, by default.
	monitorPeriod = 5 * time.Second

	// nodeListMaxAge bounds how wrong the count of nodes can grow while nothing is
	// late. No hold begins on the strength of a node list this old.
	nodeListMaxAge = 10 * time.Minute
)

// Config holds the rules for one cluster.
type Config struct {
	// Grace is G: how long after its last renewal a node can be marked NotReady.
	Grace time.Duration
	// FailureFraction is the share of counted nodes, in (0, 1], that must be
	// late for a hold to begin. It ends under half of that.
	FailureFraction float64
	// PartialTimeout is how long a partial hold stands before it gives way.
	// Zero means for ever, also for a blind one.
	PartialTimeout time.Duration
}

// window is the partial timeout for the rules that need one even where a hold never
// gives way: how far apart the nodes of one incident are, and short runs.
func (c Config) window() time.Duration {
	return max(cmp.Or(c.PartialTimeout, DefaultPartialTimeout), c.Grace)
}

// timeoutAt is that many partial timeouts after since. It is zero if either is.
func (c Config) timeoutAt(timeouts int, since time.Time) time.Time {
	if c.PartialTimeout == 0 || since.IsZero() {
		return time.Time{}
	}
	for range timeouts { // a product could overflow
		since = since.Add(c.PartialTimeout)
	}
	return since
}

// ParsePartialTimeout reads a positive duration, or "never", which gives zero.
func ParsePartialTimeout(text string) (time.Duration, error) {
	if text == "never" {
		return 0, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, fmt.Errorf(`%.40q is not a positive duration such as 5m, or "never"`, text)
	}
	return d, nil
}

// ScaleDownWithin is how long after a node's last renewal the dependents must have
// been scaled down: they get the last quarter of the grace to stop.
func ScaleDownWithin(grace time.Duration) time.Duration {
	return grace - grace/4
}

// VerdictWithin is the longest that a meltdown can take to be declared, counted
// from the last renewal of the first node to fall silent. The last node renews
// up to one period later, and its age is known to within two timestamps.
func VerdictWithin(renewal time.Duration) time.Duration {
	return renewal + LateAfter(renewal) + 2*timestampResolution
}

// LateAfter is the age at which a lease has missed a renewal beyond doubt.
func LateAfter(renewal time.Duration) time.Duration {
	return renewal + renewal/2
}
