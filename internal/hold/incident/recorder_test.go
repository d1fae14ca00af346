package incident

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

// seen is a hold since noon, with two nodes in zone a that are as late, and one in b that renews.
func seen(state hold.State, late hold.Standing) Observation {
	late.Zone, late.Late, late.DueAt = "a", true, at(20)
	return Observation{State: state, Since: noon, Grace: 40 * time.Second, Nodes: Summarize(slices.Values([]hold.Standing{late, late, {Zone: "b"}}), noon)}
}

func onLease(text string) func() string { return func() string { return text } }

func decode(t *testing.T, text string) History {
	t.Helper()
	h, err := Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

// The fields are spelled out: later versions must go on reading them.
func TestAnIncidentOutlastsALeader(t *testing.T) {
	first, second := NewRecorder(4096), NewRecorder(4096)
	first.Observe("ns/a", seen(hold.StateHolding, hold.Standing{}), at(0))
	first.Act("ns/a", ScaledDown, "Deployment/kcm", at(1))
	stale := first.Text(at(1))
	first.Observe("ns/a", seen(hold.StateHolding, hold.Standing{Kept: true}), at(30))
	first.Adopt(onLease(stale)) // A write of its own, which is behind.

	second.Adopt(onLease(first.Text(at(30))))
	second.Observe("ns/a", seen(hold.StateHolding, hold.Standing{Kept: true}), at(40))
	second.Act("ns/a", ScaledDown, "Deployment/kcm", at(50)) // as after a short run
	second.Observe("ns/a", Observation{State: "restoring", Restoring: true}, at(60))
	second.Observe("ns/a", Observation{State: "healthy"}, at(70))

	got, _ := json.Marshal(decode(t, second.Text(at(70))).Incidents)
	want := `[{"tenant":"ns/a","began":1893585600,"grace":40000000000,"due":20,"nodes":3,"late":2,` +
		`"zones":[{"name":"a","late":2,"nodes":2},{"name":"b","late":0,"nodes":1}],"kept":2,"timeline":[` +
		`{"kind":"state","name":"holding","nodes":2},{"at":1,"kind":"scaled_down","name":"Deployment/kcm"},{"at":40,"kind":"new_leader"},` +
		`{"at":60,"kind":"state","name":"restoring"},{"at":70,"kind":"ended","name":"healthy"}]}]`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if text := second.Text(at(71).Add(maxAge)); text != "" {
		t.Errorf("an old incident has stayed: %s", text)
	}
}

func TestOnlyAMarkThatTheHoldWasToPreventIsAMiss(t *testing.T) {
	for name, c := range map[string]struct {
		before         hold.State
		node           hold.Standing
		marked, missed int
	}{
		"held":          {hold.StateHolding, hold.Standing{MarkedAt: at(25)}, 2, 2},
		"dead":          {hold.StateHolding, hold.Standing{MarkedAt: at(25), LetGo: true}, 2, 0},
		"released":      {hold.StateReleased, hold.Standing{MarkedAt: at(25)}, 2, 0},
		"marked before": {hold.StateHolding, hold.Standing{MarkedAt: at(-5)}, 0, 0},
	} {
		r := NewRecorder(4096)
		r.Observe("", seen(c.before, hold.Standing{}), at(0))
		r.Observe("", seen(hold.StateGaveWay, c.node), at(30))
		if i := decode(t, r.Text(at(30))).Incidents[0]; i.Marked != c.marked || i.Missed != c.missed {
			t.Errorf("%s: %d marked, %d missed", name, i.Marked, i.Missed)
		}
	}
}

func TestTheHistoryIsBounded(t *testing.T) {
	const maxBytes, tenants = 4096, 2000
	r := NewRecorder(maxBytes)
	r.Observe("harmed", seen(hold.StateHolding, hold.Standing{MarkedAt: at(25)}), at(30))
	for second := range 100 {
		r.Observe("harmed", seen([]hold.State{hold.StateRecovering, hold.StateHolding}[second%2], hold.Standing{}), at(30+second))
	}
	for range 2 { // What has been dropped is not begun, and counted, again.
		for i := range tenants {
			r.Observe(fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, i))), seen(hold.StateHolding, hold.Standing{}), at(200))
		}
		text := r.Text(at(200))
		h := decode(t, text)
		harmed := slices.IndexFunc(h.Incidents, func(i *Incident) bool { return i.Tenant == "harmed" })
		if len(text) > maxBytes || len(h.Incidents) < 50 || len(h.Incidents)+h.Dropped != tenants+1 || harmed < 0 {
			t.Fatalf("%d bytes hold %d incidents, %d are dropped, and the harmed one is at %d", len(text), len(h.Incidents), h.Dropped, harmed)
		}
		if i := h.Incidents[harmed]; len(i.Timeline) != maxSteps || i.Last().At != 129 || i.Timeline[0].At != 30 {
			t.Errorf("the timeline is %v", i.Timeline)
		}
	}
}

func TestAnEndThatNobodySawHasNoState(t *testing.T) {
	first, second := NewRecorder(4096), NewRecorder(4096)
	first.Adopt(onLease(strings.Repeat("garbled", 9)))
	first.Observe("", seen(hold.StateHolding, hold.Standing{}), at(0))
	second.Adopt(onLease(first.Text(at(0))))
	second.Observe("", Observation{State: hold.StateHolding, Since: at(900), Grace: time.Minute}, at(900))
	if got := decode(t, second.Text(at(900))).Incidents; len(got) != 2 || got[0].Last() != (Step{At: 900, Kind: Ended}) || !got[1].Open() {
		t.Errorf("got %+v", got)
	}
}

func TestNoAdoptionOvertakesAnother(t *testing.T) {
	r := NewRecorder(4096)
	r.Adopt(func() string {
		if r.mu.TryLock() {
			r.mu.Unlock()
			t.Error("the annotation is read outside the lock")
		}
		return ""
	})
}

func TestWhatHappensDuringAnEncodingIsKept(t *testing.T) {
	holding, other := seen(hold.StateHolding, hold.Standing{}), NewRecorder(4096)
	other.Observe("other", holding, at(0))
	for want, meanwhile := range map[string]func(*Recorder){
		"[a 2]":     func(r *Recorder) { r.Act("a", ScaledDown, "Deployment/kcm", at(1)) },
		"[a 1 b 1]": func(r *Recorder) { r.Observe("b", holding, at(1)) },
		"[other 1]": func(r *Recorder) { r.Adopt(onLease(other.Text(at(1)))) },
	} {
		r := NewRecorder(4096)
		r.Observe("a", holding, at(0))
		d := r.draft(at(1))
		meanwhile(r)
		text, err := d.encode(r.maxBytes)
		r.accept(d, text)

		var got []string
		for _, i := range decode(t, r.Text(at(2))).Incidents {
			got = append(got, fmt.Sprint(i.Tenant, " ", len(i.Timeline)))
		}
		if fmt.Sprint(got) != want || err != nil {
			t.Errorf("got the tenants and steps %s, want %s: %v", got, want, err)
		}
	}
}
