package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/prober/tenant"
)

// Due is the kind of the step at which Kubernetes would have marked the first node.
const Due incident.Kind = "due"

// Incident is one hold, past or present. Its text is safe for a terminal.
type Incident struct {
	// Namespace is empty, and Name is [ClusterName], unless the part is the prober.
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	Part      Part      `json:"part"`
	Began     time.Time `json:"began"`
	// Ended is zero if it is ongoing, or if no leader saw its end.
	Ended   time.Time `json:"ended,omitzero"`
	Ongoing bool      `json:"ongoing,omitempty"`

	// The numbers are as in [incident.Incident].
	Nodes     int             `json:"nodes"`
	Late      int             `json:"late"`
	Zones     []incident.Zone `json:"zones,omitempty"`
	KeptReady int             `json:"keptReady"`
	NotReady  int             `json:"notReady"`
	Missed    int             `json:"missed"`
	// Outcome says what it saved or missed, and has no name from the cluster.
	Outcome      string `json:"outcome"`
	Timeline     []Step `json:"timeline"`
	SkippedSteps int    `json:"skippedSteps,omitempty"`

	grace      time.Duration
	givesWayAt time.Time
}

// Step is as [incident.Step].
type Step struct {
	Time  time.Time     `json:"time"`
	Kind  incident.Kind `json:"kind"`
	Name  string        `json:"name,omitempty"`
	Nodes int           `json:"nodes,omitempty"`
	// SecondsEarly is how long before the first node was due holdfast took this step.
	SecondsEarly *int64 `json:"secondsEarly,omitempty"`
}

// Subject is the name that the commands take for what was held.
func (i Incident) Subject() string { return strings.TrimPrefix(i.Namespace+"/"+i.Name, "/") }

// Describe returns a phrase. quote sets off a name from a cluster.
func (s Step) Describe(quote func(string) string) string {
	var text string
	switch s.Kind {
	case incident.Entered:
		text = fmt.Sprintf("%s, with %s late", quote(s.Name), count(s.Nodes, "node", "nodes"))
	case incident.ScaledDown:
		text = "scaled down " + quote(s.Name)
	case incident.Paused:
		text = "paused " + quote(s.Name)
	case incident.Marked:
		text = fmt.Sprintf("nodes went NotReady, %d in all", s.Nodes)
	case incident.TakenOver:
		text = "a new leader took over"
	case incident.Ended:
		if text = "ended"; s.Name == "" {
			text = "a new leader found that it had ended"
		}
	case Due:
		text = "the first late node's grace period ran out"
	default: // of a later version
		text = quote(strings.TrimSpace(string(s.Kind) + " " + s.Name))
	}
	switch early := s.SecondsEarly; {
	case early == nil:
		return text
	case *early >= 0:
		return fmt.Sprintf("%s, %v before the first node was due to go NotReady", text, time.Duration(*early)*time.Second)
	default:
		return fmt.Sprintf("%s, %v after the first node was due to go NotReady", text, time.Duration(-*early)*time.Second)
	}
}

// newIncident takes acting for whether a leader would have recorded its end.
func newIncident(stored *incident.Incident, part Part, acting bool, now time.Time) Incident {
	i := Incident{
		Name: ClusterName, Part: part, Began: stored.Time(0), Ongoing: stored.Open() && acting, Nodes: stored.Nodes, Late: stored.Late,
		KeptReady: stored.Kept, NotReady: stored.Marked, Missed: stored.Missed, SkippedSteps: stored.Skipped, grace: stored.Grace,
	}
	if part == Prober {
		i.Namespace, i.Name, _ = strings.Cut(terminal.Safe(stored.Tenant), "/")
	}
	if last := stored.Last(); !stored.Open() && last.Name != "" {
		i.Ended = stored.Time(last.At)
	}
	if stored.GivesWay != nil {
		i.givesWayAt = stored.Time(*stored.GivesWay)
	}
	for _, z := range stored.Zones {
		z.Name = terminal.Safe(z.Name)
		i.Zones = append(i.Zones, z)
	}

	for n, s := range stored.Timeline {
		step := Step{Time: stored.Time(s.At), Kind: incident.Kind(terminal.Safe(string(s.Kind))), Name: terminal.Safe(s.Name), Nodes: s.Nodes}
		// The other parts hold a node from its verdict on, also before they call that a hold.
		if due := stored.Due; due != nil && (s.Kind == incident.ScaledDown || s.Kind == incident.Paused || part != Prober && n == 0 && *due > s.At) {
			step.SecondsEarly = new(int64(*due - s.At))
		}
		i.Timeline = append(i.Timeline, step)
	}
	if stored.Due != nil && stored.Kept+stored.Marked > 0 && !stored.Time(*stored.Due).After(now) {
		i.Timeline = slices.Insert(i.Timeline, 0, Step{Time: stored.Time(*stored.Due), Kind: Due})
		slices.SortStableFunc(i.Timeline, func(a, b Step) int { return a.Time.Compare(b.Time) })
	}
	i.Outcome = i.outcome(stored)
	return i
}

func (i Incident) outcome(stored *incident.Incident) string {
	var parts []string
	if i.Missed > 0 {
		parts = append(parts, "missed "+count(i.Missed, "node", "nodes")+", which went NotReady during the hold")
	}
	if i.KeptReady > 0 {
		parts = append(parts, "kept "+count(i.KeptReady, "node", "nodes")+" Ready past the grace period")
	}
	if letGo := i.NotReady - i.Missed; letGo > 0 {
		why := "left " + count(letGo, "node", "nodes") + " to go NotReady"
		if i.KeptReady > 0 && i.KeptReady+i.NotReady > i.Late { // Some are counted in both.
			why = "then " + why
		}
		if slices.ContainsFunc(stored.Timeline, func(s incident.Step) bool { return s.Kind == incident.Entered && s.Name == string(hold.StateReleased) }) {
			why += ", and was released"
		} else if stored.Yielded {
			why += ", and gave way"
		}
		parts = append(parts, why)
	}
	switch {
	case len(parts) > 0:
		return strings.Join(parts, "; ")
	case i.Late == 0:
		return "no node was late"
	case stored.Due == nil:
		return "the late nodes had gone NotReady before it began"
	case stored.Open():
		return "no node has been seen past the grace period yet"
	default:
		return "no node was seen past the grace period"
	}
}

// history reads the incidents on a Lease. acting says whether a leader follows a tenant now.
func (h *Host) history(lease *coordinationv1.Lease, part Part, acting func(types.NamespacedName) bool) (incidents []Incident, dropped int) {
	history, err := incident.Decode(lease.Annotations[incident.Annotation])
	if err != nil {
		h.note("Warning: cannot read the history on the Lease %s/%s: %v", lease.Namespace, lease.Name, err)
	}
	for _, stored := range history.Incidents {
		namespace, name, _ := strings.Cut(stored.Tenant, "/")
		incidents = append(incidents, newIncident(stored, part, acting(types.NamespacedName{Namespace: namespace, Name: name}), h.clock.now()))
	}
	return incidents, history.Dropped
}

func (h *Host) proberHistory(leader Leader) ([]Incident, int) {
	if leader.lease == nil {
		return nil, 0
	}
	return h.history(leader.lease, Prober, func(id types.NamespacedName) bool {
		_, reported := leader.View(id)
		return reported
	})
}

func (h *Host) holderHistory(of holder) ([]Incident, int) {
	return h.history(of.lease, of.part, func(types.NamespacedName) bool { return of.acting })
}

// Incidents returns the selected holds that were under way within maxAge, oldest first. Zero
// means all. A name may be that of a tenant which has gone.
func (h *Host) Incidents(ctx context.Context, selection Selection, maxAge time.Duration) ([]Incident, error) {
	leases, proberErr := h.electionLeases(ctx)
	if proberErr != nil && !apierrors.IsForbidden(proberErr) {
		return nil, fmt.Errorf("cannot read the prober's Lease: %w", proberErr)
	}
	leader := leaderOf(leases, h.clock.now())
	if leader.State == Unknown {
		h.note("Warning: %s", leader.Why)
	}
	incidents, dropped := h.proberHistory(leader)
	incidents, err := h.selectIncidents(ctx, incidents, selection)
	if err != nil {
		return nil, err
	}

	var holders []holder
	if selection.mayMeanCluster() {
		if holders, err = h.holders(ctx); err != nil && (len(leases) == 0 || !apierrors.IsForbidden(err)) {
			return nil, err
		}
	}
	if proberErr != nil && len(holders) == 0 {
		return nil, fmt.Errorf("cannot read the prober's Lease: %w", proberErr)
	}
	for _, of := range holders {
		more, alsoDropped := h.holderHistory(of)
		incidents, dropped = append(incidents, more...), dropped+alsoDropped
		if of.part == Sentinel {
			h.note("The sentinel records nothing while no writer is connected, so a cut of all nodes may be missing.")
		}
	}
	if dropped > 0 {
		h.note("Warning: %s not fit in the history", count(dropped, "more incident did", "more incidents did"))
	}

	incidents = slices.DeleteFunc(incidents, func(i Incident) bool {
		return maxAge > 0 && !i.Ongoing && h.clock.now().Sub(i.Timeline[len(i.Timeline)-1].Time) > maxAge
	})
	slices.SortStableFunc(incidents, func(a, b Incident) int {
		return cmp.Or(a.Began.Compare(b.Began), cmp.Compare(a.Subject(), b.Subject()))
	})
	return append([]Incident{}, incidents...), nil
}

func (h *Host) selectIncidents(ctx context.Context, incidents []Incident, selection Selection) ([]Incident, error) {
	labels := map[types.NamespacedName]map[string]string{}
	if selection.Labels != nil {
		tenants, err := h.Tenants.List(ctx, selection.Scope(), "")
		if err != nil {
			return nil, fmt.Errorf("cannot list the tenants: %w", err)
		}
		for _, t := range tenants {
			labels[t.NamespacedName] = t.Labels
		}
	}
	scope := selection.Scope()
	return slices.DeleteFunc(incidents, func(i Incident) bool {
		id := types.NamespacedName{Namespace: i.Namespace, Name: i.Name}
		return scope != "" && scope != id.Namespace || !selection.has(TenantRecords{Tenant: tenant.Tenant{NamespacedName: id, Labels: labels[id]}})
	}), nil
}
