package nodehold

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

func TestMain(m *testing.M) {
	// The same cases on every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// after lets time pass, and then checks the NotReady nodes and the Lease's state.
func (w *world) after(t *testing.T, d time.Duration, notReady int, want hold.State) {
	t.Helper()
	w.run(d)
	shown := hold.State(w.election.Annotations[StateAnnotation])
	if shown == "" && len(w.election.Annotations) == 0 {
		shown = hold.StateSteady
	}
	if w.notReady() != notReady || shown != want {
		t.Fatalf("%d nodes are NotReady and the Lease has %v; want %d and %s", w.notReady(), w.election.Annotations, notReady, want)
	}
}

func (w *world) reasons() (reasons []string) {
	for len(w.events.Events) > 0 {
		reasons = append(reasons, strings.Fields(<-w.events.Events)[1])
	}
	return reasons
}

func drawSeconds(t *rapid.T, label string, lo, hi int) time.Duration {
	return time.Duration(rapid.IntRange(lo, hi).Draw(t, label)) * time.Second
}

func TestNoRaceToLose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(2, 20).Draw(t, "nodes")
		w := newWorld(nodes, func(c *Config) { c.Grace = drawSeconds(t, "grace", 12, 90) })
		w.monitorPeriod = drawSeconds(t, "monitorPeriod", 1, 10)
		w.stalled = rapid.Bool().Draw(t, "stalled")
		w.run(drawSeconds(t, "calm", 0, 60))
		cut(w.machines[:rapid.IntRange(max(2, (6*nodes+9)/10), nodes).Draw(t, "cut")])
		for range rapid.IntRange(0, 2).Draw(t, "takeovers") {
			w.run(drawSeconds(t, "takeover", 0, 60))
			w.restart()
		}
		w.run(3 * max(w.cfg.Grace, 3*renewal))
		if w.notReady() > 0 {
			t.Fatalf("%d nodes are NotReady", w.notReady())
		}
	})
}

func TestDeadNodeIsMarkedAsUpstreamWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(10, func(c *Config) { c.Grace = drawSeconds(t, "grace", 12, 90) })
		w.run(drawSeconds(t, "calm", 11, 60))
		dead := w.machines[:rapid.IntRange(1, 5).Draw(t, "dead")]
		kill(dead)
		w.run(2 * time.Minute)

		// Upstream notices a renewal, and then its absence, up to a period late each.
		grace, slack := w.cfg.Grace, 2*w.monitorPeriod
		if grace < 3*renewal {
			grace, slack = 3*renewal, slack+w.monitorPeriod
		}
		for _, m := range dead {
			if silent := m.notReadySince.Sub(m.lease.Spec.RenewTime.Time); silent < grace || silent > grace+slack {
				t.Fatalf("NotReady after %v of silence, want %v to %v", silent, grace, grace+slack)
			}
		}
		if w.notReady() != len(dead) || len(w.reasons()) > 0 {
			t.Fatalf("%d NotReady for %d dead, or there was a hold", w.notReady(), len(dead))
		}
	})
}

func TestTotalHoldStandsAndEndsWithAFreshGrace(t *testing.T) {
	w := newWorld(10, nil)
	w.after(t, time.Minute, 0, hold.StateSteady)
	kill(w.machines)
	w.after(t, 30*time.Minute, 0, hold.StateHolding)

	heal(w.machines)
	cut(w.machines[:2])
	for w.hold.evaluator.status.Phase.Held() {
		w.run(tick)
	}
	w.after(t, w.cfg.Grace, 0, hold.StateSteady)
	w.after(t, 3*w.monitorPeriod, 2, hold.StateSteady)
	if got, want := w.reasons(), []string{reasonStarted, reasonRecovering, reasonEnded}; !slices.Equal(got, want) {
		t.Errorf("Events %q, want %q", got, want)
	}
}

func TestSingleDeathsNeverAddUp(t *testing.T) {
	w := newWorld(10, nil)
	for i := range 8 {
		kill(w.machines[i : i+1])
		w.after(t, time.Minute, i+1, hold.StateSteady)
	}
	w.restart()
	w.after(t, time.Minute, 8, hold.StateSteady)
	cut(w.machines[8:])
	w.after(t, 3*time.Minute, 8, hold.StateHolding)
}

func TestWitnessLetsDeadNodesGo(t *testing.T) {
	for _, grace := range []time.Duration{30 * time.Second, 40 * time.Second, 50 * time.Second} {
		w := newWorld(10, func(c *Config) { c.Grace = grace })
		w.run(time.Minute)
		kill(w.machines[:7])
		w.run(2 * grace)
		if w.notReady() != 7 {
			t.Fatalf("with a grace of %v, %d are NotReady after twice that", grace, w.notReady())
		}
		w.after(t, 3*renewal, 7, hold.StateSteady)
		if got := w.reasons(); !slices.Contains(got, reasonLetGo) {
			t.Errorf("Events %q", got)
		}
	}
}

func TestWitnessKeepsLiveNodesPastTheTimeout(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	kill(w.machines[:4])
	cut(w.machines[4:7])
	w.after(t, 2*time.Minute, 4, hold.StatePartial)
	w.after(t, 10*time.Minute, 4, hold.StateGaveWay)

	// To a new leader, three late nodes of six would be no meltdown.
	w.restart()
	w.after(t, time.Second, 4, hold.StateResuming)
	w.after(t, 3*time.Minute, 4, hold.StateGaveWay)
}

func TestPartialHoldGivesWayWithoutProof(t *testing.T) {
	for name, witness := range map[string]bool{"witness off": false, "no route": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(10, func(c *Config) { c.Witness = witness })
			w.run(time.Minute)
			set(w.machines, false, witness)
			set(w.machines[:7], true, witness)
			w.after(t, 3*time.Minute, 0, hold.StatePartial)
			w.restart() // does not start the five minutes again
			w.after(t, 2*time.Minute, 0, hold.StatePartial)
			w.after(t, 90*time.Second, 7, hold.StateSteady)
		})
	}
}

func TestWitnessLetsNoneGoWhileFewRenew(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	kill(w.machines[:9])
	w.after(t, 10*time.Minute, 0, hold.StateHolding)
}

func TestControlPlaneNodesAreHeldButProveNothing(t *testing.T) {
	w := newWorld(4, nil)
	for range 3 {
		w.add(map[string]string{"node-role.kubernetes.io/control-plane": ""})
	}
	w.run(time.Minute)
	kill(w.machines[:4])
	cut(w.machines[4:5])
	w.after(t, 10*time.Minute, 0, hold.StateHolding)
}

func TestReleaseCoversOneHold(t *testing.T) {
	w := newWorld(10, nil)
	release := func() { metav1.SetMetaDataAnnotation(&w.election.ObjectMeta, ReleaseAnnotation, "true") }
	release() // ahead of any hold, which does nothing
	w.after(t, time.Minute, 0, hold.StateSteady)
	cut(w.machines)
	w.after(t, 2*time.Minute, 0, hold.StateHolding)

	release()
	w.after(t, 20*time.Second, 0, hold.StateReleased)
	w.restart()
	w.after(t, w.cfg.Grace, 0, hold.StateReleased)
	w.after(t, time.Minute, 10, hold.StateSteady)

	heal(w.machines)
	w.after(t, time.Minute, 0, hold.StateSteady)
	cut(w.machines)
	w.after(t, 2*time.Minute, 0, hold.StateHolding)
}

func TestNodeClockGoingBackIsStillARenewal(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	w.machines[0].skew = -time.Hour
	w.after(t, 3*time.Minute, 0, hold.StateSteady)
}

// The annotations are spelled out: later versions must go on reading them.
func TestResumesFromTheStoredRecord(t *testing.T) {
	w := newWorld(10, func(c *Config) { c.Witness = false })
	w.election.Annotations = map[string]string{
		"holdfast.dev/term":          "1",
		"holdfast.dev/hold":          "partial",
		"holdfast.dev/held-since":    "2029-12-31T23:00:00Z",
		"holdfast.dev/partial-since": "2029-12-31T23:56:00Z",
	}
	stored := maps.Clone(w.election.Annotations)
	cut(w.machines[:7])
	w.after(t, 55*time.Second, 0, hold.StatePartial)
	if !maps.Equal(w.election.Annotations, stored) {
		t.Errorf("the record has become %v", w.election.Annotations)
	}
	w.after(t, 10*time.Second, 0, hold.StateGaveWay)
}

func TestRecordThatAnotherLeaderLeftAloneIsIgnored(t *testing.T) {
	w := newWorld(10, nil)
	cut(w.machines)
	w.after(t, time.Minute, 0, hold.StateHolding)
	metav1.SetMetaDataAnnotation(&w.election.ObjectMeta, ReleaseAnnotation, "true")
	w.restart() // the stock one
	w.restart()
	w.after(t, 3*time.Minute, 0, hold.StateHolding)
}

func TestReleaseDoesNotCoverARelapse(t *testing.T) {
	w := newWorld(10, nil)
	cut(w.machines)
	w.after(t, time.Minute, 0, hold.StateHolding)
	metav1.SetMetaDataAnnotation(&w.election.ObjectMeta, ReleaseAnnotation, "true")
	w.after(t, 5*time.Second, 0, hold.StateReleased)
	heal(w.machines)
	w.after(t, 3*time.Second, 0, hold.StateSteady)
	cut(w.machines)
	w.after(t, 3*time.Minute, 0, hold.StateHolding)
}

func TestWitnessOutlastsAKubeletRestart(t *testing.T) {
	w := newWorld(10, nil)
	controlPlane := w.add(map[string]string{"node-role.kubernetes.io/control-plane": ""})
	w.run(time.Minute)
	cut(append(w.machines[:7:7], controlPlane))
	w.after(t, 6*time.Minute, 0, hold.StateGaveWay)
	for range 20 {
		kill(w.machines[:1])
		w.run(15 * time.Second)
		cut(w.machines[:1])
		w.after(t, 7*time.Second, 0, hold.StateGaveWay)
	}
	kill(w.machines[:1])
	w.after(t, 2*w.cfg.Grace+2*w.monitorPeriod, 1, hold.StateGaveWay)
}

func TestAnswerWithoutARouteProvesNothing(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	set(w.machines, false, true)
	kill(w.machines[:7])
	cut(w.machines[:1]) // something else has its address
	w.after(t, 7*time.Minute, 7, hold.StateSteady)
}
