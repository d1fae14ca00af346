package nodehold

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// evictStranded deletes the pods of a held node that are not ready, once they would
// have been evicted without the hold. They cannot become ready while it lasts, and
// their controllers would never replace them. Most were scheduled before the taint.
func (h *Hold) evictStranded(s *status) step {
	return func(node *corev1.Node, v hold.NodeVerdict, now time.Time) (writes []write) {
		if !v.Taint || s.NowhereToRun || v.Exception == hold.ExceptionKept || !tainted(node) {
			return nil
		}
		for _, pod := range h.caches.podsOn(node.Name) {
			if podReady(pod) || !drainEvicts(pod) || metav1.GetControllerOfNoCopy(pod) == nil {
				continue
			}
			since := v.DueAt
			if removedByHold(pod) && readyCondition(pod).LastTransitionTime.After(since) {
				since = readyCondition(pod).LastTransitionTime.Time
			}
			if tolerated, limited := toleratesUnreachable(pod); limited && now.Sub(since) >= tolerated {
				writes = append(writes, deletePod(pod))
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

func deletePod(pod *corev1.Pod) write {
	return write{actionEvict, func(ctx context.Context, core corev1client.CoreV1Interface) error {
		unchanged := &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}
		return core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: unchanged})
	}}
}
