package incident

import (
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// Observation is a cluster as its leader sees it.
type Observation struct {
	// State is as holdfast status names it.
	State hold.State
	// Since is when the hold began, or zero without one.
	Since time.Time
	// Restoring keeps an incident open after its hold.
	Restoring bool
	// GivesWayAt is as in [hold.Verdict].
	GivesWayAt time.Time
	Grace      time.Duration
	Nodes      Summary
}

// Recorder turns observations into a history. Only a leader gives it any. It is safe
// for concurrent use.
type Recorder struct {
	maxBytes int
	writer   string

	// encoding is taken before mu, and keeps an older text from replacing a newer.
	encoding sync.Mutex

	mu      sync.Mutex
	history History
	open    map[string]*Incident // by tenant
	// inherited are the open incidents of another writer, until they are next observed.
	inherited map[*Incident]bool
	// unrecorded has the start of each tenant's open incident that did not fit. Beginning
	// it again would only push out another.
	unrecorded map[string]int64
	stored     string // as last adopted
	text       string // history as last encoded
	changed    bool   // since then
	adoptions  int    // of another writer's history
}

// NewRecorder returns a Recorder whose history takes at most maxBytes.
func NewRecorder(maxBytes int) *Recorder {
	return &Recorder{maxBytes: maxBytes, writer: rand.Text()[:8], open: map[string]*Incident{}, unrecorded: map[string]int64{}}
}

// Adopt takes the annotation as it is on the Lease, and returns it. One that another process
// has written replaces what is known here, and one that cannot be read counts as empty.
//
// It calls read under its lock: a value that had waited for that could be older than one
// that was adopted meanwhile, and would pass for another process's.
func (r *Recorder) Adopt(read func() string) (stored string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stored = read(); stored == r.stored {
		return stored
	}
	if r.stored = stored; stored == r.text {
		return stored
	}
	history, _ := Decode(stored)
	if history.Writer == r.writer {
		return stored
	}
	r.history, r.text, r.changed = history, stored, false
	r.open, r.inherited = map[string]*Incident{}, map[*Incident]bool{}
	r.adoptions++
	for _, i := range history.Incidents {
		if i.Open() {
			r.open[i.Tenant], r.inherited[i] = i, true
		}
	}
	return stored
}

// Text returns what the annotation should be, which is empty without any incident.
// It encodes a copy, so that no other method waits for that.
func (r *Recorder) Text(now time.Time) string {
	r.encoding.Lock()
	defer r.encoding.Unlock()
	if d := r.draft(now); d != nil {
		if text, err := d.encode(r.maxBytes); err == nil { // These types always encode.
			r.accept(d, text)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.text
}

// draft is a copy of the history.
type draft struct {
	History
	copies    map[*Incident]*Incident // by original
	adoptions int
}

// draft returns nil if the last text is still right.
func (r *Recorder) draft(now time.Time) *draft {
	r.mu.Lock()
	defer r.mu.Unlock()
	if aged := r.forget(func(i *Incident) bool { return now.Sub(i.Time(i.Last().At)) > maxAge }); aged == 0 && !r.changed {
		return nil
	}
	r.changed = false
	d := &draft{History{Writer: r.writer, Dropped: r.history.Dropped}, map[*Incident]*Incident{}, r.adoptions}
	for _, i := range r.history.Incidents {
		c := *i
		c.Timeline = slices.Clone(i.Timeline) // Nothing else is changed in place.
		d.Incidents, d.copies[i] = append(d.Incidents, &c), &c
	}
	return d
}

// accept takes the text of d, and drops the incidents that did not fit in it.
func (r *Recorder) accept(d *draft, text string) {
	fitted := sets.New(d.Incidents...)
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.adoptions == r.adoptions {
		r.text, r.history.Dropped = text, d.Dropped
		r.forget(func(i *Incident) bool { return d.copies[i] != nil && !fitted.Has(d.copies[i]) })
	}
}

// forget removes the incidents that match, and returns their number.
func (r *Recorder) forget(matches func(*Incident) bool) int {
	for tenant, i := range r.open {
		if matches(i) {
			r.unrecorded[tenant] = i.Began
			delete(r.open, tenant)
			delete(r.inherited, i)
		}
	}
	before := len(r.history.Incidents)
	r.history.Incidents = slices.DeleteFunc(r.history.Incidents, matches)
	return before - len(r.history.Incidents)
}

// Observe begins, continues or ends the incident of a tenant.
func (r *Recorder) Observe(tenant string, o Observation, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, held := r.open[tenant], !o.Since.IsZero()
	switch {
	case !held && !o.Restoring:
		delete(r.unrecorded, tenant)
		if i != nil {
			r.count(i, o, now)
			r.end(i, string(o.State), now)
		}
		return
	// Two leaders may date one hold a little apart.
	case i != nil && held && o.Since.Sub(i.Time(0)) > o.Grace:
		r.end(i, string(o.State), o.Since)
		i = nil
	}

	switch {
	case i == nil && (!held || r.unrecorded[tenant] == o.Since.Unix()):
		return
	case i == nil:
		i = &Incident{Tenant: tenant, Began: o.Since.Unix(), Grace: o.Grace}
		r.open[tenant], r.history.Incidents = i, append(r.history.Incidents, i)
	case r.inherited[i]:
		delete(r.inherited, i)
		r.add(i, Step{Kind: TakenOver}, now)
	}
	// Marks come first: that all nodes have been marked is a reason to give way.
	if len(i.Timeline) > 0 {
		r.count(i, o, now)
	}
	if i.State() != o.State && (o.State != hold.StateResuming || len(i.Timeline) == 0) {
		r.add(i, Step{Kind: Entered, Name: string(o.State), Nodes: o.Nodes.Late}, now)
		i.Yielded = i.Yielded || o.State == hold.StateReleased || o.State == hold.StateGaveWay
	}
	r.count(i, o, now)
}

// Act notes the first time in an open incident that a dependent is [ScaledDown] or [Paused].
func (r *Recorder) Act(tenant string, kind Kind, dependent string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := r.open[tenant]; i != nil && !slices.ContainsFunc(i.Timeline, func(s Step) bool { return s.Kind == kind && s.Name == dependent }) {
		r.add(i, Step{Kind: kind, Name: dependent}, now)
	}
}

// count brings an incident's numbers up to date.
func (r *Recorder) count(i *Incident, o Observation, now time.Time) {
	sum := o.Nodes
	if sum.Late > i.Late {
		i.Nodes, i.Late, i.Zones, r.changed = sum.Nodes, sum.Late, sum.Zones, true
	}
	if i.Due == nil && !sum.dueAt.IsZero() {
		i.Due, r.changed = new(i.offset(sum.dueAt)), true
	}
	if sum.kept > i.Kept {
		i.Kept, r.changed = sum.kept, true
	}
	if sum.missed > i.Missed && !i.Yielded {
		i.Missed, r.changed = sum.missed, true
	}
	if sum.marked > i.Marked {
		if i.Marked, r.changed = sum.marked, true; i.Last().Kind != Marked {
			r.add(i, Step{Kind: Marked}, now)
		}
		i.Timeline[len(i.Timeline)-1].Nodes = sum.marked
	}
	switch at := i.offset(o.GivesWayAt); {
	case o.GivesWayAt.IsZero() && i.GivesWay != nil:
		i.GivesWay, r.changed = nil, true
	case !o.GivesWayAt.IsZero() && (i.GivesWay == nil || *i.GivesWay != at):
		i.GivesWay, r.changed = &at, true
	}
}

func (r *Recorder) add(i *Incident, s Step, now time.Time) {
	s.At, r.changed = i.offset(now), true
	i.add(s)
}

func (r *Recorder) end(i *Incident, state string, now time.Time) {
	if r.inherited[i] { // It ended at some time while nobody recorded.
		state = ""
	}
	r.add(i, Step{Kind: Ended, Name: state}, now)
	delete(r.open, i.Tenant)
	delete(r.inherited, i)
}
