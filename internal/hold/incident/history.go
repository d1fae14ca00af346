package incident

import (
	"cmp"
	"slices"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold/packed"
)

const (
	version = 1
	// maxAge lets the Lease of a cluster without outages become small again.
	maxAge = 90 * 24 * time.Hour
)

// History is what the annotation holds.
type History struct {
	// Writer tells one process's history from another's.
	Writer string `json:"writer"`
	// Incidents are in the order in which they began.
	Incidents []*Incident `json:"incidents"`
	// Dropped counts those that did not fit.
	Dropped int `json:"dropped,omitempty"`
}

// Decode reads the annotation. An empty one is an empty history.
func Decode(text string) (History, error) {
	if text == "" {
		return History{}, nil
	}
	h, err := packed.Decode[History](text, version)
	h.Incidents = slices.DeleteFunc(h.Incidents, func(i *Incident) bool { return i == nil || len(i.Timeline) == 0 })
	return h, err
}

// encode drops incidents from h until it fits in maxBytes.
func (h *History) encode(maxBytes int) (string, error) {
	for len(h.Incidents) > 0 {
		slices.SortFunc(h.Incidents, func(a, b *Incident) int {
			return cmp.Or(cmp.Compare(a.Began, b.Began), cmp.Compare(a.Tenant, b.Tenant))
		})
		text, err := packed.Encode(*h, version)
		if err != nil || len(text) <= maxBytes {
			return text, err
		}
		// One outage of a thousand tenants must not push out the few that it harmed.
		slices.SortStableFunc(h.Incidents, func(a, b *Incident) int { return cmp.Compare(a.worth(), b.worth()) })
		drop := len(h.Incidents) - len(h.Incidents)*(maxBytes*9/10)/len(text)
		h.Incidents, h.Dropped = slices.Delete(h.Incidents, 0, drop), h.Dropped+drop
	}
	return "", nil
}

// worth orders incidents for dropping. Among equals, the oldest goes first.
func (i *Incident) worth() (worth int) {
	if i.Open() {
		worth += 2
	}
	if i.Missed > 0 {
		worth++
	}
	return worth
}
