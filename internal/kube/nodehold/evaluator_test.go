package nodehold

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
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
	if shown == "" && len(w.record()) == 0 {
		shown = hold.StateSteady
	}
	if w.notReady() != notReady || shown != want {
		t.Fatalf("%d nodes are NotReady and the Lease has %v; want %d and %s", w.notReady(), w.election.Annotations, notReady, want)
	}
}

// record returns the Lease's annotations, but for the history, which outlasts a hold.
func (w *world) record() map[string]string {
	record := maps.Clone(w.election.Annotations)
	delete(record, "holdfast.dev/incidents")
	return record
}

// reasons takes the Events so far, and returns the reasons that start with prefix.
func (w *world) reasons(prefix string) (reasons []string) {
	for len(w.events.Events) > 0 {
		if reason := strings.Fields(<-w.events.Events)[1]; strings.HasPrefix(reason, prefix) {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

func drawSeconds(t *rapid.T, label string, lo, hi int) time.Duration {
	return time.Duration(rapid.IntRange(lo, hi).Draw(t, label)) * time.Second
}

func TestNoRaceToLose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(2, 20).Draw(t, "nodes")
		w := newWorld(nodes, func(c *Config) { c.Grace, c.PartialTimeout = drawSeconds(t, "grace", 12, 90), time.Hour })
		w.monitorPeriod = drawSeconds(t, "monitorPeriod", 1, 10)
		w.stalled = rapid.Bool().Draw(t, "stalled")
		fewest := 1
		if w.stalled { // no probes, and so no evidence
			fewest = max(2, (6*nodes+9)/10)
		}
		w.run(drawSeconds(t, "calm", 0, 60))
		cut(w.machines[:rapid.IntRange(fewest, nodes).Draw(t, "cut")])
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
		dead := w.machines[:rapid.IntRange(1, 9).Draw(t, "dead")]
		kill(dead)
		w.run(2 * time.Minute)

		// Upstream notices a renewal, and then its absence, up to a period late each.
		grace, slack := w.cfg.Grace, 2*w.monitorPeriod
		if grace < 3*renewal {
			grace, slack = 3*renewal, slack+w.monitorPeriod
		}
		for _, m := range dead {
			if silent := m.markedAt().Sub(m.lease.Spec.RenewTime.Time); silent < grace || silent > grace+slack {
				t.Fatalf("NotReady after %v of silence, want %v to %v", silent, grace, grace+slack)
			}
		}
		if w.notReady() != len(dead) || w.endpoints() != 10-len(dead) || len(dead) <= 5 && len(w.reasons("Hold")) > 0 {
			t.Fatalf("%d NotReady and %d endpoints for %d dead, or there was a hold", w.notReady(), w.endpoints(), len(dead))
		}
	})
}

func TestTotalHoldStandsAndEndsWithAFreshGrace(t *testing.T) {
	w := newWorld(10, func(c *Config) { c.Witness = false })
	w.after(t, time.Minute, 0, hold.StateSteady)
	kill(w.machines)
	w.after(t, 30*time.Minute, 0, hold.StateHolding)

	heal(w.machines)
	cut(w.machines[:2])
	for w.hold.evaluator.status.Phase.Held() {
		w.run(tick)
	}
	w.after(t, w.cfg.Grace-time.Second, 0, hold.StateSteady)
	w.after(t, w.monitorPeriod, 2, hold.StateSteady)
	if got, want := w.reasons("Hold"), []string{reasonStarted, reasonRecovering, reasonEnded}; !slices.Equal(got, want) {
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

func TestHoldByEvidenceOutlastsTheTimeoutAndALeader(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	kill(w.machines[:4])
	cut(w.machines[4:7])
	w.after(t, 2*time.Minute, 4, hold.StatePartial)
	w.after(t, 10*time.Minute, 4, hold.StatePartial)
	since := w.election.Annotations[hold.SinceAnnotation]

	w.restart()
	w.after(t, time.Second, 4, hold.StateResuming)
	w.after(t, 10*time.Minute, 4, hold.StatePartial)
	if got := w.election.Annotations[hold.SinceAnnotation]; got != since {
		t.Errorf("the hold began at %s, and now says %s", since, got)
	}
	heal(w.machines)
	w.after(t, time.Minute, 0, hold.StateSteady)
}

func TestPartialHoldGivesWayWithoutProof(t *testing.T) {
	for name, witness := range map[string]bool{"witness off": false, "no route": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(10, func(c *Config) { c.Witness = witness })
			w.run(time.Minute)
			hide(w.machines)
			kill(w.machines[:7])
			w.after(t, 3*time.Minute, 0, hold.StatePartial)
			w.restart() // does not start the five minutes again
			w.after(t, 2*time.Minute, 0, hold.StatePartial)
			w.after(t, 90*time.Second, 7, hold.StateSteady)
		})
	}
}

func TestControlPlaneNodesAreHeldButProveNothing(t *testing.T) {
	w := newWorld(7, nil)
	for _, m := range w.machines[4:] {
		m.node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		m.node.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	}
	w.run(time.Minute)
	kill(w.machines[:5])
	w.after(t, 30*time.Minute, 0, hold.StateHolding)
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
	w.after(t, w.cfg.Grace-time.Second, 0, hold.StateReleased)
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
	if !maps.Equal(w.record(), stored) {
		t.Errorf("the record has become %v", w.election.Annotations)
	}
	w.after(t, 15*time.Second, 7, hold.StateSteady)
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

func TestStatusHeartbeatIsARenewal(t *testing.T) {
	w := newWorld(10, nil)
	w.run(time.Minute)
	cut(w.machines[:1])
	for range 60 {
		nodeCondition(w.machines[0].node, corev1.NodeReady).LastHeartbeatTime = metav1.NewTime(w.now)
		w.machines[0].probedAt = w.now
		w.after(t, renewal, 0, hold.StateSteady)
	}
	if w.tainted() > 0 {
		t.Error("the node is tainted")
	}
}

func TestLittleIsDoneAtRest(t *testing.T) {
	w := newWorld(10, nil)
	kill(w.machines[:1])
	w.after(t, 2*time.Minute, 1, hold.StateSteady)
	w.probes = 0
	evaluations := map[time.Time]bool{}
	for range 300 {
		w.run(time.Second)
		evaluations[w.hold.evaluator.evaluatedAt] = true
	}
	if len(evaluations) > 11 || w.probes > 0 {
		t.Errorf("%d evaluations and %d probes in five minutes", len(evaluations), w.probes)
	}
}

func TestKubeletsThatRenewSlowlyAreNoMeltdown(t *testing.T) {
	w := newWorld(10, func(c *Config) { c.Witness = false })
	w.pace, w.stalled = 3*renewal, true
	for i, m := range w.machines {
		m.renewAt = w.now.Add(w.pace * time.Duration(i) / 10)
	}
	w.run(time.Minute)
	w.restart()
	w.reasons("")
	w.stalled = false
	w.after(t, 10*time.Minute, 0, hold.StateSteady)
	if got := w.reasons(""); len(got) > 0 {
		t.Errorf("Events %q", got)
	}
}

func TestHoldOnAFewNodesOutlastsALeader(t *testing.T) {
	w := newWorld(20, nil)
	w.run(time.Minute)
	cut(w.machines[:3])
	w.after(t, time.Minute, 0, hold.StatePartial)
	w.restart()
	w.after(t, 25*time.Second, 0, hold.StatePartial)
	w.after(t, time.Minute, 0, hold.StatePartial)
	if got := w.reasons("Hold"); slices.Contains(got, reasonEnded) {
		t.Errorf("Events %q", got)
	}
}
