package prober

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
)

const (
	// maxHistoryBytes is half of what the status report may take on the same Lease.
	maxHistoryBytes = 32 << 10
	historyInterval = time.Second
)

// history keeps the incidents on the election Lease, where they travel with the renewals.
type history struct {
	*incident.Recorder
	elector *election.Elector
}

func newHistory(elector *election.Elector) history {
	return history{incident.NewRecorder(maxHistoryBytes), elector}
}

// run is the only one to encode, so that neither a verdict nor a renewal waits for that.
func (h history) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		if leading, _ := h.elector.Leading(); leading {
			stored := h.adopt()
			h.elector.Replace(incident.Annotation, stored, h.Text(time.Now()))
		}
	}, historyInterval)
}

func (h history) adopt() (stored string) {
	return h.Adopt(func() string { return h.elector.Stored(incident.Annotation) })
}

// survey notes which nodes are late, for the next verdict that is reported.
func (r *reporter) survey(monitor *hold.Monitor, v hold.Verdict, grace time.Duration) {
	var late *incident.Summary
	if v.Late > 0 || v.Marked > 0 {
		late = new(incident.Summarize(monitor.Standings(), v.Since))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.late, r.grace = late, grace
}

// record adds a published state to the history, and returns the late nodes for the report.
func (r *reporter) record(s state, v hold.Verdict) *incident.Summary {
	if v.SeenAt.IsZero() {
		r.late = nil
	}
	// A leader that knows nothing yet must not end the incident that it has inherited.
	if r.leading && !r.observeOnly && (v.Phase != hold.Unknown || s == stateInactive) {
		o := incident.Observation{State: hold.State(s.label), Since: v.Since, Restoring: s == stateRestoring, GivesWayAt: v.GivesWayAt, Grace: r.grace}
		if r.late != nil && v.Phase.Held() {
			o.Nodes = *r.late
		}
		r.history.adopt()
		r.history.Observe(r.tenant.String(), o, time.Now())
	}
	if r.late.Equal(r.entry.LateNodes) {
		return r.entry.LateNodes // The publisher compares entries with ==.
	}
	return r.late
}
