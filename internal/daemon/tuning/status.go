package tuning

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/api/customize/v1alpha1"
)

// A port can be busy on one replica only, and all share one status. So each replica
// signs its own failure, and keeps those of the others. It renews the line for as
// long as it fails; one that is not renewed was left by a replica that has died.
const (
	linePrefix    = "replica "
	renewInterval = 10 * time.Second
	lineLifetime  = 3 * renewInterval
)

// A statusBuilder works out the status from this replica's point of view. It compares no
// times but its own.
type statusBuilder struct {
	prefix string
	// own is this replica's line, which tells of failure and was made at renewed.
	own, failure string
	renewed      time.Time
	// seen has the others' lines, and when each first appeared.
	seen map[string]time.Time
}

func newStatusBuilder(replica string) *statusBuilder {
	return &statusBuilder{prefix: linePrefix + replica + ": "}
}

// status returns what the object's status should be.
func (b *statusBuilder) status(o result, now time.Time) v1alpha1.ControllerReconcilerStatus {
	signed := b.others(o.object.Status.Errors, now)
	if o.failure == nil {
		b.failure = ""
	} else {
		if failure := o.failure.Error(); failure != b.failure || now.Sub(b.renewed) >= renewInterval {
			b.failure, b.renewed = failure, now
			b.own = fmt.Sprintf("%s%s (as of %s)", b.prefix, failure, now.UTC().Format(time.RFC3339))
		}
		signed = append(signed, b.own)
	}
	slices.Sort(signed) // Replicas that disagreed on the order would write for ever.

	status := v1alpha1.ControllerReconcilerStatus{
		Errors:             slices.Concat(o.invalid, signed),
		Phase:              v1alpha1.PhaseFailed,
		ObservedGeneration: o.object.Generation,
	}
	if len(status.Errors) == 0 {
		status.Healthy, status.Phase = true, v1alpha1.PhaseApplied
	}
	return status
}

// others returns the lines of other replicas that are still alive.
func (b *statusBuilder) others(lines []string, now time.Time) (alive []string) {
	seen := map[string]time.Time{}
	for _, line := range lines {
		if !strings.HasPrefix(line, linePrefix) || strings.HasPrefix(line, b.prefix) {
			continue
		}
		since, known := b.seen[line]
		if !known {
			since = now
		}
		if seen[line] = since; now.Sub(since) < lineLifetime {
			alive = append(alive, line)
		}
	}
	b.seen = seen
	return alive
}
