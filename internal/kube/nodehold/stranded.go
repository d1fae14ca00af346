package nodehold

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// evictStranded deletes the pods of a held node that are not ready, once they would
// have been evicted without the hold. They cannot become ready while it lasts, and
// their controllers would never replace them. Most were scheduled before the taint.
//
// As under stock, the time does not run while all nodes are cut off: when the first
// returns, the others are about to report that their pods have long been ready.
func (h *Hold) evictStranded(s *status) step {
	return func(node *corev1.Node, v hold.NodeVerdict, now time.Time) (writes []write) {
		if !v.Taint || s.NowhereToRun || v.Exception == hold.ExceptionKept || !tainted(node) {
			return nil
		}
		for _, pod := range h.caches.PodsOn(node.Name) {
			// A StatefulSet would wait for the pod to finish terminating.
			if owner := metav1.GetControllerOfNoCopy(pod); PodReady(pod) || !drainEvicts(pod) || owner == nil || owner.Kind == "StatefulSet" {
				continue
			}
			starts := []time.Time{v.DueAt, s.roomSince, pod.CreationTimestamp.Time}
			if removedByHold(pod) {
				starts = append(starts, readyCondition(pod).LastTransitionTime.Time)
			}
			if tolerated, limited := toleratesUnreachable(pod); limited && now.Sub(slices.MaxFunc(starts, time.Time.Compare)) >= tolerated {
				writes = append(writes, evict(pod, now))
			}
		}
		return writes
	}
}

// toleratesUnreachable goes by the first toleration that matches, as Kubernetes does.
func toleratesUnreachable(pod *corev1.Pod) (d time.Duration, limited bool) {
	for _, t := range pod.Spec.Tolerations {
		if (t.Key == "" || t.Key == corev1.TaintNodeUnreachable) && t.Value == "" && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute) {
			if t.TolerationSeconds == nil || *t.TolerationSeconds > math.MaxInt32 {
				return 0, false
			}
			return time.Duration(*t.TolerationSeconds) * time.Second, true
		}
	}
	return 0, true
}

// evict first tells the pod's controller that it has not failed by itself, as Kubernetes does.
func evict(pod *corev1.Pod, now time.Time) write {
	return write{actionEvict, func(ctx context.Context, core corev1client.CoreV1Interface) error {
		patched, err := patchPodStatus(ctx, core, pod, func(pod *corev1.Pod) {
			pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now),
				Reason: "DeletionByHoldfast", Message: "The pod is not ready, and its node is cut off.",
			})
		})
		if err != nil {
			return err
		}
		unchanged := &metav1.Preconditions{UID: &patched.UID, ResourceVersion: &patched.ResourceVersion}
		return core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: unchanged})
	}}
}
