package nodehold

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// expect lets time pass, and then checks what clients and the scheduler see.
func (w *world) expect(t *testing.T, d time.Duration, endpoints, notReady, tainted int) {
	t.Helper()
	if w.run(d); w.endpoints() != endpoints || w.notReady() != notReady || w.tainted() != tainted {
		t.Fatalf("%d endpoints, %d NotReady and %d tainted; want %d, %d and %d", w.endpoints(), w.notReady(), w.tainted(), endpoints, notReady, tainted)
	}
}

func expectCondition(t *testing.T, m *machine, status corev1.ConditionStatus, reason hold.NodeState, text string) {
	t.Helper()
	if c := nodeCondition(m.node, hold.HeldCondition); c == nil || c.Status != status || c.Reason != string(reason) || !strings.Contains(c.Message, text) {
		t.Fatalf("the condition is %+v, want %s, %s and %q", c, status, reason, text)
	}
}

func TestWhatAHoldAddsOutlastsALeaderAndGoesWithTheHeal(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines[:3])
	w.expect(t, 25*time.Second, 9, 0, 0)
	w.expect(t, 25*time.Second, 9, 0, 3)
	expectCondition(t, w.machines[0], corev1.ConditionTrue, hold.NodeCutOff, "its pods answer")

	w.restart()
	for range 60 {
		w.expect(t, time.Second, 9, 0, 3)
	}
	heal(w.machines)
	w.restart()
	w.expect(t, 15*time.Second, 9, 0, 0)
	if n := w.count(func(m *machine) bool { return bearsHold(m.node) }); n > 0 {
		t.Errorf("%d nodes still have the condition", n)
	}
}

func TestNoTaintWhileNoNodeRenews(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines)
	w.expect(t, 10*time.Minute, 9, 0, 0)
	if !w.hold.NowhereToRun() || !w.hold.Held("node-1") {
		t.Error("rollouts are not told to wait")
	}
	changed := w.hold.Changed()
	heal(w.machines[:1])
	w.expect(t, 5*time.Second, 9, 0, 8)
	select {
	case <-changed:
	default:
		t.Error("rollouts are not woken")
	}
	if w.hold.NowhereToRun() || w.hold.Held("node-0") {
		t.Error("rollouts still wait")
	}
}

func TestNodeThatIsLostDuringAHoldIsMarkedAtOnce(t *testing.T) {
	for name, lose := range map[string]func([]*machine){"death": kill, "reboot": reboot} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(9, nil)
			w.run(time.Minute)
			cut(w.machines[:6])
			w.expect(t, 2*time.Minute, 9, 0, 6)
			lose(w.machines[:1])
			w.expect(t, 20*time.Second, 8, 1, 5)
			expectCondition(t, w.machines[0], corev1.ConditionFalse, hold.NodeDead, "its pods do not answer")
			if got := w.reasons("Hold"); !slices.Contains(got, reasonLetGo) {
				t.Errorf("Events %q", got)
			}
		})
	}
}

func TestPodLosesItsEndpointAndGetsItBackFromAnotherLeader(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines)
	w.run(time.Minute)
	w.machines[0].atPod = hold.Refused
	w.expect(t, 20*time.Second, 8, 0, 0)
	w.restart()
	w.expect(t, time.Minute, 8, 0, 0)
	w.machines[0].atPod = hold.Answered
	w.expect(t, 10*time.Second, 9, 0, 0)
}

func TestPodThatItsKubeletSetNotReadyStaysSo(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines)
	*readyCondition(w.machines[0].pod) = corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "ContainersNotReady"}
	w.expect(t, 10*time.Minute, 8, 0, 0)
	if w.machines[0].pod.DeletionTimestamp != nil {
		t.Error("it was evicted, with nowhere to go")
	}
}

func TestPodThatNeverStartedIsEvictedAsUnderStock(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines[:4])
	for _, m := range w.machines[:3] {
		readyCondition(m.pod).Status = corev1.ConditionFalse
	}
	w.machines[1].pod.Spec.Tolerations[0].TolerationSeconds = nil
	w.machines[2].pod.OwnerReferences = nil
	evicted := func(m *machine) bool { return m.pod.DeletionTimestamp != nil }

	if w.run(5*time.Minute + 25*time.Second); w.count(evicted) != 0 {
		t.Fatal("a pod was evicted before its toleration had run out")
	}
	if w.run(25 * time.Second); w.count(evicted) != 1 || !evicted(w.machines[0]) {
		t.Fatalf("%d pods were evicted, want only the first", w.count(evicted))
	}
	if !slices.ContainsFunc(w.machines[0].pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget }) {
		t.Error("a Job would take the eviction for a failure")
	}
}

func TestHealOfALongTotalCutEvictsNothing(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines)
	readyCondition(w.machines[8].pod).Status = corev1.ConditionFalse
	w.run(time.Hour)
	heal(w.machines[:1])
	if w.expect(t, time.Minute, 8, 0, 8); w.machines[8].pod.DeletionTimestamp != nil {
		t.Error("a pod was evicted before its kubelet could report on it")
	}
}

func TestWriteThatHangsDoesNotStopTheOthers(t *testing.T) {
	w := newWorld(9, nil)
	w.run(time.Minute)
	cut(w.machines[:6])
	w.expect(t, time.Minute, 9, 0, 6)
	w.hanging = []string{"/pods/node-0/", "/pods/node-1/"}
	set(w.machines[:3], true, hold.Answered, hold.Refused)
	heal(w.machines[5:])
	w.expect(t, time.Minute, 8, 0, 5)
	w.hanging = nil
	w.expect(t, 20*time.Second, 6, 0, 5)
}

func TestOperatorKeepsOneNodeAndReleasesAnother(t *testing.T) {
	w := newWorld(9, nil)
	override := func(m *machine, value string) {
		metav1.SetMetaDataAnnotation(&m.node.ObjectMeta, "holdfast.dev/override", value)
	}
	override(w.machines[0], "keep")
	w.run(time.Minute)
	kill(w.machines[:1])
	cut(w.machines[1:4])
	w.expect(t, 20*time.Minute, 9, 0, 4)
	expectCondition(t, w.machines[0], corev1.ConditionTrue, hold.NodeDead, "an operator keeps it")

	override(w.machines[1], "release")
	w.expect(t, 10*time.Second, 8, 1, 3)
	expectCondition(t, w.machines[1], corev1.ConditionFalse, hold.NodeCutOff, "an operator has released it")

	w.reasons("")
	override(w.machines[2], "relaese")
	w.expect(t, time.Minute, 8, 1, 3)
	if got := w.reasons(""); !slices.Equal(got, []string{reasonBadOverride}) {
		t.Errorf("Events %q", got)
	}
}

func TestDrainedNodesAreNotHeld(t *testing.T) {
	for owner, notReady := range map[string]int{"DaemonSet": 4, "ReplicaSet": 0} {
		w := newWorld(4, nil)
		w.run(time.Minute)
		for _, m := range w.machines {
			m.node.Spec.Unschedulable, m.pod.OwnerReferences[0].Kind = true, owner
		}
		kill(w.machines)
		w.expect(t, 50*time.Second, 4-notReady, notReady, 0)
	}
}

func TestEventsAreBoundedWhenManyVerdictsChange(t *testing.T) {
	w := newWorld(200, nil)
	w.run(time.Minute)
	cut(w.machines)
	w.run(3 * time.Minute)
	reasons := w.reasons("")
	if n := len(reasons); n < nodeEventsPerMinute || n > 2*nodeEventsPerMinute+5 || !slices.Contains(reasons, reasonManyNodes) {
		t.Errorf("%d Events: %q", n, slices.Compact(reasons))
	}
}
