package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/dependent"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// The states that need no prober to tell.
const (
	stateUnknown    = "unknown"
	stateInactive   = "inactive"
	stateUnenrolled = "unenrolled"
	stateRemoved    = "removed"
)

// Status is the output of holdfast status. Its text is safe for a terminal.
type Status struct {
	// Time is the host's.
	Time    time.Time      `json:"time"`
	Prober  ProberStatus   `json:"prober"`
	Tenants []TenantStatus `json:"tenants"`
	// Cluster is nil unless a part holds the cluster's own nodes, and that is selected.
	Cluster *ClusterStatus `json:"cluster,omitempty"`
}

// Subjects returns the names of what s shows.
func (s Status) Subjects() (subjects []string) {
	if s.Cluster != nil {
		subjects = append(subjects, ClusterName)
	}
	for _, t := range s.Tenants {
		subjects = append(subjects, t.Namespace+"/"+t.Name)
	}
	return subjects
}

// ProberStatus says where the tenants' states come from.
type ProberStatus struct {
	State   ProberState `json:"state"`
	Detail  string      `json:"detail,omitempty"`
	Lease   string      `json:"lease,omitempty"`
	Holder  string      `json:"holder,omitempty"`
	Version string      `json:"version,omitempty"`
}

// TenantStatus is one tenant. What is not known is left out.
type TenantStatus struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	State     string    `json:"state"`
	Since     time.Time `json:"since,omitzero"`
	Detail    string    `json:"detail,omitempty"`
	Nodes     *Nodes    `json:"nodes,omitempty"`
	// ShortRun means that the controller manager, though among Lowered, runs for a moment.
	ShortRun bool `json:"shortRun,omitempty"`
	// TooLate means that nodes were marked before the hold had stopped the controller manager.
	// StillRunning means that this has not stopped, and can mark nodes by now.
	TooLate      bool `json:"tooLate,omitempty"`
	StillRunning bool `json:"stillRunning,omitempty"`
	// HoldUntil is the end of a planned hold that has not expired.
	HoldUntil  time.Time `json:"holdUntil,omitzero"`
	ReleasedAt time.Time `json:"releasedAt,omitzero"`
	// Lowered is in the order of restoring. It is nil if that cannot be told.
	Lowered []Dependent `json:"lowered"`
}

// Nodes are the numbers behind a state.
type Nodes struct {
	Late    int `json:"late"`
	Counted int `json:"counted"`
	// Marked counts the workers that are late and NotReady, whether or not they count.
	Marked int `json:"marked,omitempty"`
}

// Dependent is an object that a hold has scaled to zero, or paused.
type Dependent struct {
	APIVersion string    `json:"apiVersion"`
	Kind       string    `json:"kind"`
	Namespace  string    `json:"namespace,omitempty"`
	Name       string    `json:"name"`
	Since      time.Time `json:"since,omitzero"`
	Level      int       `json:"level"`
	// LoweredTo and RestoresTo are for people. Replicas is the count to restore,
	// and zero for a pause.
	LoweredTo  string `json:"loweredTo"`
	RestoresTo string `json:"restoresTo"`
	Replicas   int32  `json:"replicas,omitempty"`
}

func describe(records []dependent.Record) []Dependent {
	lowered := []Dependent{}
	for _, r := range records {
		lowered = append(lowered, Dependent{
			APIVersion: terminal.Safe(r.Kind.GroupVersion().String()), Kind: r.Kind.Kind, Namespace: r.Namespace, Name: terminal.Safe(r.Name),
			Since: r.Since, Level: r.Up.Level, LoweredTo: terminal.Safe(r.HeldAs()), RestoresTo: terminal.Safe(r.RestoresTo()), Replicas: r.Replicas,
		})
	}
	return lowered
}

// Status reads what is selected.
func (h *Host) Status(ctx context.Context, selection Selection) (Status, error) {
	s, err := h.pick(ctx, selection)
	if err != nil {
		return Status{}, err
	}
	if s.Gap != "" {
		h.note("Warning: more may be lowered than is shown: %s", s.Gap)
	}
	return s.status(h.clock.now()), nil
}

func (r reading) status(now time.Time) Status {
	status := r.Snapshot.status(now)
	status.Cluster = r.cluster.status(now)
	return status
}

func (s Snapshot) status(now time.Time) Status {
	l := s.Leader
	status := Status{
		Time:    now.UTC().Truncate(time.Second),
		Prober:  ProberStatus{State: l.State, Detail: terminal.Safe(l.Why), Holder: terminal.Safe(l.Holder)},
		Tenants: []TenantStatus{},
	}
	if l.Lease.Name != "" {
		status.Prober.Lease = l.Lease.String()
	}
	if l.State == Acting {
		status.Prober.Version = terminal.Safe(l.Report.Prober)
	}
	for _, t := range s.Tenants {
		if s.Gap != "" {
			t.Unrecorded = nil
		}
		shown := t.status(l, now)
		if s.Gap != "" && len(shown.Lowered) == 0 {
			shown.Lowered = nil
		}
		status.Tenants = append(status.Tenants, shown)
	}
	return status
}

func (s TenantRecords) status(leader Leader, now time.Time) TenantStatus {
	t := TenantStatus{Namespace: s.Namespace, Name: terminal.Safe(s.Name), ReleasedAt: s.Overrides.ReleasedAt, Lowered: describe(s.ScaledDown())}
	var details []string
	view, reported := leader.View(s.NamespacedName)
	switch {
	case s.Unenrolled:
		t.State, details = stateUnenrolled, []string{"no Secret or Cluster enrols it"}
		if reported && view.Held {
			details = append(details, "the prober ends its hold after the partial timeout")
		}
	case s.Inactive != "":
		t.State, details = stateInactive, []string{s.Inactive}
	case !reported:
		t.State = stateUnknown
		if leader.State == Acting {
			details = []string{"the prober does not report it"}
		}
	default:
		t.State = terminal.Safe(view.State)
		if view.State == status.StateBlind {
			details = []string{cmp.Or(view.Blindness, "it cannot be read")}
		} else if view.Renewal != 0 || view.State == status.StateHealthy {
			t.Nodes = &Nodes{Late: view.Late, Counted: view.Counted, Marked: view.Marked}
			if view.Marked > 0 {
				details = append(details, fmt.Sprintf("NotReady nodes: %d", view.Marked))
			}
		}
		if t.StillRunning = view.StillRunning; t.StillRunning {
			details = append(details, "the hold has failed: the controller manager still runs")
		}
		if t.TooLate = view.TooLate; t.TooLate {
			details = append(details, "the hold came too late")
		}
		if t.ShortRun = view.ShortRun; t.ShortRun {
			details = append(details, "the controller manager is in a short run")
		}
		// The state is the prober's verdict, whether or not it could act on it.
		if len(s.Unrecorded) > 0 && slices.Contains([]hold.State{hold.StateHolding, hold.StatePartial, hold.StatePlanned}, hold.State(view.State)) {
			details = append(details, "the hold has not lowered "+strings.Join(s.Unrecorded, ", "))
		}
		if view.Failure != "" {
			details = append(details, view.Failure)
		}
	}
	if reported && view.State == t.State {
		t.Since = time.Unix(view.Since, 0).UTC()
	}
	if s.Overrides.Planned(now) {
		t.HoldUntil = s.Overrides.HoldUntil
		details = append(details, fmt.Sprintf("a hold is ordered until %s", timestamp(t.HoldUntil)))
	}
	t.Detail = terminal.Safe(strings.Join(details, "; "))
	return t
}
