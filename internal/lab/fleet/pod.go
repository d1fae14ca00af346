package fleet

import (
	"context"
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// syncPods makes the sandboxes match the pods, and the pods' status the sandboxes.
//
// While its watch is broken, a kubelet learns of no new or deleted pod, nor that a
// status was overwritten. It still reports what has changed on the node, for which a
// real one reads the pod afresh.
func (k *kubelet) syncPods(ctx context.Context, periodic bool) {
	pods := map[types.UID]*corev1.Pod{}
	for _, pod := range k.fleet.pods.ByIndex(k.node.Name) {
		pods[pod.UID] = pod
	}
	k.mu.Lock()
	// The route is checked again, since a hang may have begun before the cache was read.
	watching := k.podWatch.open && k.connected()
	if watching {
		if err := k.syncSandboxes(pods); err != nil {
			klog.FromContext(ctx).Error(err, "Could not start a pod")
		}
	}
	known := isClosed(k.podsKnown)
	sandboxes := maps.Clone(k.sandboxes)
	k.mu.Unlock()
	if !known {
		return
	}

	for uid, pod := range pods {
		var err error
		switch s := sandboxes[uid]; {
		case s == nil && watching && pod.DeletionTimestamp != nil, s != nil && isClosed(s.stop) && isClosed(s.ended):
			err = k.fleet.uplink.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
				GracePeriodSeconds: new(int64(0)),
				Preconditions:      &metav1.Preconditions{UID: &pod.UID},
			})
		case s != nil && !finished(pod):
			err = k.reportPod(ctx, pod, s, watching && (periodic || resizing(pod)))
		}
		// A conflict or a missing pod means that the cache is behind, and catching
		// up will wake the kubelet.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "Could not sync a pod", "pod", klog.KObj(pod))
		}
	}
}

// syncSandboxes needs the lock.
func (k *kubelet) syncSandboxes(pods map[types.UID]*corev1.Pod) (err error) {
	for uid, s := range k.sandboxes {
		if pods[uid] == nil {
			s.remove()
			delete(k.sandboxes, uid)
		}
	}
	for uid, pod := range pods {
		switch s := k.sandboxes[uid]; {
		case pod.DeletionTimestamp != nil:
			if s != nil {
				s.terminate(time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
			}
		case finished(pod):
		case s == nil || isClosed(s.ended):
			started, startErr := k.startSandbox(pod, s)
			if err = errors.Join(err, startErr); startErr == nil {
				k.sandboxes[uid] = started
			}
		}
	}
	if !isClosed(k.podsKnown) {
		close(k.podsKnown)
	}
	return err
}

// reportPod writes the pod's status if the sandbox has changed. With repair, it also
// does if someone else has changed the status.
func (k *kubelet) reportPod(ctx context.Context, pod *corev1.Pod, s *sandbox, repair bool) error {
	if repair {
		s.reported = 0
	}
	state := s.current()
	// A view that lacks the last report cannot tell whether another is needed.
	if state.version == s.reported || pod.ResourceVersion == s.overwritten {
		return nil
	}
	updated := pod.DeepCopy()
	s.describe(updated, state)
	k.describeOOMKills(updated)
	if !equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		written, err := k.fleet.uplink.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		if err != nil {
			return err
		}
		if written.ResourceVersion != pod.ResourceVersion {
			s.overwritten = pod.ResourceVersion
		}
	}
	s.reported = state.version
	return nil
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
