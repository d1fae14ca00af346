package nodehold

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/hold/incident"
	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func (w *world) plan(d time.Duration) {
	metav1.SetMetaDataAnnotation(&w.election.ObjectMeta, "holdfast.dev/hold-until", w.now.Add(d).Format(time.RFC3339))
}

func TestPlannedHold(t *testing.T) {
	for name, c := range map[string]struct {
		witness bool
		cut     int
	}{
		"too few for a meltdown, and no evidence": {false, 3},
		"so few that they would be handed back":   {true, 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(10, func(cfg *Config) { cfg.Witness = c.witness })
			w.run(time.Minute)
			w.plan(20 * time.Minute)
			w.after(t, 3*time.Second, 0, hold.StatePlanned)
			cut(w.machines[:c.cut])
			w.after(t, 10*time.Minute, 0, hold.StatePlanned)
			w.restart()
			w.after(t, 9*time.Minute, 0, hold.StatePlanned)
			w.after(t, 9*time.Minute, c.cut, hold.StateSteady)
		})
	}
}

func TestPlannedHoldLetsDeadNodesGoAndEndsOnRelease(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	w.plan(time.Hour)
	kill(w.machines[:1])
	w.after(t, time.Minute, 1, hold.StatePlanned)
	delete(w.election.Annotations, hold.UntilAnnotation)
	w.election.Annotations[ReleaseAnnotation] = "true"
	w.after(t, 3*time.Second, 1, hold.StateSteady)
	cut(w.machines[1:])
	w.after(t, 2*time.Minute, 1, hold.StateHolding)
}

func TestHistoryOutlastsALeader(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	cut(w.machines)
	w.after(t, 2*time.Minute, 0, hold.StateHolding)
	w.restart()
	kill(w.machines[:2])
	w.after(t, 2*time.Minute, 2, hold.StateHolding)
	heal(w.machines)
	w.after(t, time.Minute, 0, hold.StateSteady)
	w.restart()
	cut(w.machines)
	w.after(t, 2*time.Minute, 0, hold.StateHolding)

	var got string
	for _, i := range kubetest.Must(incident.Decode(w.election.Annotations[incident.Annotation])).Incidents {
		got += fmt.Sprintf("late %d, kept %d, marked %d, missed %d:", i.Late, i.Kept, i.Marked, i.Missed)
		for _, s := range i.Timeline {
			got += fmt.Sprintf(" %s=%s", s.Kind, s.Name)
		}
		got += "\n"
	}
	const want = "late 10, kept 10, marked 2, missed 0: state=holding new_leader= not_ready= state=recovering ended=steady\n" +
		"late 10, kept 10, marked 0, missed 0: state=holding\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
