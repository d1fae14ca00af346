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
	signaturePrefix = "replica "
	renewInterval   = 10 * time.Second
	lineLifetime    = 3 * renewInterval
)

// A ledger works out the status from this replica's point of view. It compares no
// times but its own.
type ledger struct {
	signature string
	// own is this replica's line, which tells of failure and was made at renewed.
	own, failure string
	renewed      time.Time
	// seen has the others' lines, and when each first appeared.
	seen map[string]time.Time
}

func newLedger(replica string) *ledger { return &ledger{signature: signaturePrefix + replica + ": "} }

// status returns what the object's status should be.
func (l *ledger) status(o outcome, now time.Time) v1alpha1.ControllerReconcilerStatus {
	signed := l.others(o.object.Status.Errors, now)
	if o.failure == nil {
		l.failure = ""
	} else {
		if failure := o.failure.Error(); failure != l.failure || now.Sub(l.renewed) >= renewInterval {
			l.failure, l.renewed = failure, now
			l.own = fmt.Sprintf("%s%s (as of %s)", l.signature, failure, now.UTC().Format(time.RFC3339))
		}
		signed = append(signed, l.own)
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
func (l *ledger) others(lines []string, now time.Time) (alive []string) {
	seen := map[string]time.Time{}
	for _, line := range lines {
		if !strings.HasPrefix(line, signaturePrefix) || strings.HasPrefix(line, l.signature) {
			continue
		}
		since, known := l.seen[line]
		if !known {
			since = now
		}
		if seen[line] = since; now.Sub(since) < lineLifetime {
			alive = append(alive, line)
		}
	}
	l.seen = seen
	return alive
}
