// Package incident is the history of holds, which the prober, the controller manager and
// the sentinel each keep on their election Lease. It reads no clock.
//
// A Lease is rewritten every second or two, so the history is small and bounded: JSON,
// gzipped, in base64. Fields may be added. Any other change needs a new version.
package incident

import (
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// Annotation has the history. Removing it starts a new one.
const Annotation = "holdfast.dev/incidents"

// Offset is a time in seconds after the start of an incident, which takes less room than a date.
type Offset int64

// Incident is one hold.
type Incident struct {
	// Tenant is NAMESPACE/NAME, or empty for the cluster that has the Lease.
	Tenant string `json:"tenant,omitempty"`
	// Began is in Unix time.
	Began int64         `json:"began"`
	Grace time.Duration `json:"grace"`
	// Due is when Kubernetes would have marked the first node. It is nil while none has been late.
	Due *Offset `json:"due,omitempty"`
	// GivesWay is when the hold does so if nothing changes, or nil for never.
	GivesWay *Offset `json:"givesWay,omitempty"`

	// Nodes, Late and Zones are as they were when the most nodes were late.
	Nodes int    `json:"nodes,omitempty"`
	Late  int    `json:"late,omitempty"`
	Zones []Zone `json:"zones,omitempty"`
	// Kept is the most nodes that were Ready at one time, though Kubernetes would have marked them.
	Kept int `json:"kept,omitempty"`
	// Marked counts the nodes that went NotReady, and Missed those of them that the hold was to keep Ready.
	Marked int `json:"marked,omitempty"`
	Missed int `json:"missed,omitempty"`
	// Yielded means that the hold has been released or has given way, after which no mark is a miss.
	Yielded bool `json:"yielded,omitempty"`

	// Timeline is in order, and never empty. Skipped counts the steps that its middle has lost.
	Timeline []Step `json:"timeline"`
	Skipped  int    `json:"skipped,omitempty"`
}

// Step is one thing that happened.
type Step struct {
	At   Offset `json:"at,omitempty"`
	Kind Kind   `json:"kind"`
	// Name is a state, or a dependent.
	Name string `json:"name,omitempty"`
	// Nodes is the number that were late, or for [Marked] that were NotReady by the end of the step.
	Nodes int `json:"nodes,omitempty"`
}

// Kind says what a Step is.
type Kind string

// The values of Kind.
const (
	// Entered is a change of state.
	Entered Kind = "state"
	// ScaledDown and Paused are the prober's first such write to a dependent.
	ScaledDown Kind = "scaled_down"
	Paused     Kind = "paused"
	// Marked is nodes going NotReady.
	Marked Kind = "not_ready"
	// TakenOver is a change of leader.
	TakenOver Kind = "new_leader"
	// Ended is the last step. It has no Name if the end was not seen.
	Ended Kind = "ended"
)

// A hold that flaps keeps its first steps, which say how it began, and its last.
const (
	maxSteps   = 24
	firstSteps = 12
)

// Time returns the date of an offset.
func (i *Incident) Time(o Offset) time.Time { return time.Unix(i.Began+int64(o), 0).UTC() }

func (i *Incident) offset(t time.Time) Offset { return Offset(t.Unix() - i.Began) }

// Last returns the latest step.
func (i *Incident) Last() Step { return i.Timeline[len(i.Timeline)-1] }

// Open reports whether no end has been recorded.
func (i *Incident) Open() bool { return i.Last().Kind != Ended }

// State returns the last that the hold has entered.
func (i *Incident) State() hold.State {
	for _, s := range slices.Backward(i.Timeline) {
		if s.Kind == Entered {
			return hold.State(s.Name)
		}
	}
	return ""
}

func (i *Incident) add(s Step) {
	if len(i.Timeline) >= maxSteps {
		i.Timeline, i.Skipped = slices.Delete(i.Timeline, firstSteps, firstSteps+1), i.Skipped+1
	}
	i.Timeline = append(i.Timeline, s)
}
