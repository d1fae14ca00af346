// Package status is the format in which the leading prober tells the admin
// commands what only it can see.
//
// A report travels on the election Lease with every renewal, so it is small:
// JSON, gzipped, in base64. Fields may be added. Any other change needs a new
// version, since the commands and the prober are upgraded apart.
package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/hold/packed"
)

const (
	version = 1

	// MaxBytes bounds an encoded report, at a quarter of what an object's
	// annotations may have.
	MaxBytes = 64 << 10
	// maxNamed is the number of tenants whose late nodes are named.
	maxNamed     = 100
	maxTextRunes = 300
)

// The states that a tenant can have besides those of [hold.State].
const (
	StateWaiting  = "waiting"
	StateHealthy  = "healthy"
	StateBlind    = "blind"
	StateInactive = "inactive"
)

// Report is the leader's view.
type Report struct {
	// Prober is the version of its binary.
	Prober string `json:"prober"`
	// User and Groups are who it is to the host. They are empty until it knows.
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Namespaces may have tenants. They are nil for all, or if they did not fit.
	Namespaces []string `json:"namespaces,omitempty"`
	// Config is nil if it did not fit.
	Config  *Config  `json:"config,omitempty"`
	Tenants []Tenant `json:"tenants"`
	// Omitted counts the tenants that did not fit.
	Omitted int `json:"omitted,omitempty"`
}

// Tenant is the leader's view of one tenant.
type Tenant struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// State is as in the metrics. Since is its start in Unix time or, during a
	// hold that is not blind, that of the hold.
	State string `json:"state"`
	Since int64  `json:"since"`
	// Late, Counted and Renewal are as of the last probe.
	Late    int           `json:"late,omitempty"`
	Counted int           `json:"counted,omitempty"`
	Renewal time.Duration `json:"renewal,omitempty"`
	// Marked counts the workers that are late and NotReady, whether or not they count.
	Marked int `json:"marked,omitempty"`
	// LateNodes is nil if none is, or if it did not fit.
	LateNodes *incident.Summary `json:"lateNodes,omitempty"`
	// ShortRun means that the controller manager is scaled up for a short run.
	ShortRun bool `json:"shortRun,omitempty"`
	// TooLate means that nodes were marked before the hold had stopped the controller manager.
	// StillRunning means that this has not stopped, and can mark nodes by now.
	TooLate      bool `json:"tooLate,omitempty"`
	StillRunning bool `json:"stillRunning,omitempty"`
	// Held and Restoring say what is being done, which a blind state hides.
	Held      bool `json:"held,omitempty"`
	Restoring bool `json:"restoring,omitempty"`
	// Blindness is why it cannot be read, and Failure why it is not restored.
	Blindness string `json:"blindness,omitempty"`
	Failure   string `json:"failure,omitempty"`
	// Overrides are those that the prober had seen when it wrote this.
	Overrides hold.Overrides `json:"orders,omitzero"`
}

// Encode returns at most [MaxBytes]. If the report does not fit, the texts are
// cut short, and the late nodes go. Then tenants are left out, the healthy ones first.
func (r Report) Encode() (string, error) {
	r.Tenants = slices.Clone(r.Tenants)
	r.cutTexts(maxTextRunes)
	r.cutNames(maxNamed)
	text, err := r.pack()
	if err != nil || len(text) <= MaxBytes {
		return text, err
	}

	r.cutTexts(maxTextRunes / 10)
	for i := range r.Tenants {
		r.Tenants[i].LateNodes = nil
	}
	healthy := func(t Tenant) bool { return t.State == StateHealthy }
	r.Tenants = slices.Concat(
		slices.DeleteFunc(slices.Clone(r.Tenants), healthy),
		slices.DeleteFunc(r.Tenants, func(t Tenant) bool { return !healthy(t) }))
	if bare, err := (Report{Config: r.Config, Groups: r.Groups, Namespaces: r.Namespaces}).pack(); err != nil || len(bare) > MaxBytes/2 {
		r.Config, r.User, r.Groups, r.Namespaces = nil, "", nil, nil
	}
	for {
		if text, err = r.pack(); err != nil || len(text) <= MaxBytes || len(r.Tenants) == 0 {
			return text, err
		}
		keep := len(r.Tenants) * (MaxBytes * 19 / 20) / len(text)
		r.Tenants, r.Omitted = r.Tenants[:keep], r.Omitted+len(r.Tenants)-keep
	}
}

func (r Report) cutTexts(runes int) {
	for i := range r.Tenants {
		t := &r.Tenants[i]
		t.Blindness, t.Failure = fmt.Sprintf("%.*s", runes, t.Blindness), fmt.Sprintf("%.*s", runes, t.Failure)
	}
}

// cutNames leaves the names of late nodes, which compress badly, to the first tenants only.
func (r Report) cutNames(tenants int) {
	for i, t := range r.Tenants {
		if t.LateNodes == nil {
			continue
		}
		if tenants--; tenants < 0 {
			nameless := *t.LateNodes
			nameless.Names, r.Tenants[i].LateNodes = nil, &nameless
		}
	}
}

func (r Report) pack() (string, error) { return packed.Encode(r, version) }

// Decode reads what Encode returned.
func Decode(text string) (Report, error) { return packed.Decode[Report](text, version) }
