package fleet_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestWatchBackoff(t *testing.T) {
	for renewal, unit := range map[time.Duration]time.Duration{10 * time.Second: 100 * time.Millisecond, 2 * time.Second: 20 * time.Millisecond} {
		next := fleet.WatchBackoff(renewal)
		for i, least := range []time.Duration{8, 16, 32, 64, 128, 256, 300, 300} {
			if got := next(); got < least*unit || got > 2*least*unit {
				t.Errorf("with a renewal every %s, wait %d is %s, want %s or up to twice that", renewal, i, got, least*unit)
			}
		}
	}
}

// After a cut of 8 renewals, most watches are in a wait of 3 to 6. Each is still in it
// 2 renewals after the heal with a chance of a half, so of 30 some are.
func testStatusAfterRefusal(t *testing.T, r rig) {
	nodes, pods := r.statusDelays(t, r.Cut)
	if slowest := min(slices.Max(nodes), slices.Max(pods)); slowest < 2*r.Renewal() {
		t.Errorf("nodes were Ready %v after the heal, and pods %v; want some of each to take 2 renewals", nodes, pods)
	}
}

func testStatusAfterBlackhole(t *testing.T, r rig) {
	nodes, pods := r.statusDelays(t, r.Hang)
	// One renewal, and slack for a busy machine. After a refusal, some take 4 or more.
	if slowest := max(slices.Max(nodes), slices.Max(pods)); slowest > 3*r.Renewal() {
		t.Errorf("nodes were Ready %v after the heal, and pods %v; want a renewal or so", nodes, pods)
	}
}

// statusDelays has 30 nodes and their pods marked during a fault. It returns how long
// after the heal their kubelets set out to repair that, by the times that they wrote.
func (r rig) statusDelays(t *testing.T, fault func(...string) error) (nodeDelays, podDelays []time.Duration) {
	names, err := r.Add(t.Context(), 30)
	labtest.Must(t, err)
	labtest.Must(t, r.SetSkew(0, names...))
	var pods []*corev1.Pod
	for _, name := range names {
		pods = append(pods, r.createPod(t, name))
	}
	for _, pod := range pods {
		r.awaitRestarts(t, pod, 0)
	}

	labtest.Must(t, fault(names...))
	end := time.Now().Add(8 * r.Renewal())
	r.outlastRenewal(t)
	for _, pod := range pods {
		r.markNode(t, pod.Spec.NodeName)
		r.markPod(t, pod)
	}
	labtest.Throughout(t, time.Until(end), "the marks to stay", func(ctx context.Context) error {
		return labtest.Expect(nil, r.checkPodReady(ctx, pods[0]) != nil, "a pod is Ready")
	})
	labtest.Must(t, r.Heal(names...))
	healed := time.Now()

	for _, pod := range pods {
		r.awaitRestarts(t, pod, 0)
		i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
		podDelays = append(podDelays, pod.Status.Conditions[i].LastTransitionTime.Sub(healed))

		labtest.Eventually(t, "its node to be Ready", func(ctx context.Context) error {
			node, err := r.cluster.Client.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
			if err != nil {
				return err
			}
			for _, c := range node.Status.Conditions {
				if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
					nodeDelays = append(nodeDelays, c.LastTransitionTime.Sub(healed))
					return nil
				}
			}
			return fmt.Errorf("%s is not", node.Name)
		})
	}
	t.Logf("the slowest node took %s, and the slowest pod %s", slices.Max(nodeDelays), slices.Max(podDelays))
	return nodeDelays, podDelays
}
