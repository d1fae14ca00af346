package nodehold

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// A step returns the writes of one kind that a node needs. v is zero if the node renews.
type step func(node *corev1.Node, v hold.NodeVerdict, now time.Time) []write

// runActuator acts on the latest status whenever it is woken.
func (h *Hold) runActuator(ctx context.Context) {
	for {
		select {
		case <-h.wakeActuator:
		case <-ctx.Done():
			return
		}
		h.mu.Lock()
		s := h.evaluator.status
		h.mu.Unlock()
		if h.act(ctx, s, time.Now) {
			h.wakeActuator.Send()
		}
	}
}

// act carries out s, and reports whether it ran out of time. It compares the caches
// with the verdicts and stores nothing, so any leader finishes what another began.
//
// The writes are rate limited, and thousands take minutes. So they go in the order of
// what traffic needs most, and stop when s is due to be replaced.
func (h *Hold) act(ctx context.Context, s *status, now func() time.Time) (more bool) {
	if s.role != Leader {
		return false
	}
	names := append(slices.Sorted(maps.Keys(s.Nodes)), s.leftovers...)
	if h.cfg.ObserveOnly {
		names = s.leftovers
	}
	for i, step := range []step{h.mark, h.setEndpoints, untaint, taint, h.evictStranded(s), showVerdict} {
		if h.failedAt[i] == nil {
			h.failedAt[i] = map[string]time.Time{}
		}
		failedAt, until, failed := h.failedAt[i], now().Add(s.Renewal/pollsPerRenewal), false
		// Writes that hang, as behind a webhook, must keep neither other nodes nor other kinds waiting.
		byLastFailure := func(a, b string) int { return failedAt[a].Compare(failedAt[b]) }
		for _, name := range slices.SortedStableFunc(slices.Values(names), byLastFailure) {
			node, err := h.caches.Nodes.Get(name)
			if err != nil || s.Nodes[name].State == hold.NodeUnseen || now().Sub(failedAt[name]) < retryInterval {
				continue
			}
			if h.send(ctx, step(node, s.Nodes[name], now()), name, now) != nil {
				failedAt[name], failed = now(), true
			}
			if ctx.Err() != nil || now().After(until) && !failed {
				return true
			}
			if now().After(until) {
				more = true
				break
			}
		}
	}
	if len(names) == 0 {
		clear(h.failedAt)
	}
	return more
}

// send stops at the first write that fails, since the next may rest on it. An object
// that has changed is no error: the next pass starts from what it has become.
func (h *Hold) send(ctx context.Context, writes []write, node string, now func() time.Time) error {
	for _, w := range writes {
		bounded, cancel := context.WithTimeout(ctx, writeTimeout)
		err := w.send(bounded, h.core)
		cancel()
		h.mu.Lock()
		h.evaluator.wroteAt = now()
		h.mu.Unlock()

		switch {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			return nil
		case err != nil:
			h.metrics.writeErrors.Inc()
			h.logErrors.Do(func() {
				klog.FromContext(ctx).Error(err, "Cannot carry out a verdict", "node", node, "action", w.action)
			})
			return err
		}
		h.metrics.writes.WithLabelValues(w.action).Inc()
	}
	return nil
}

// mark does what the controller would, without waiting out the grace that a hold has
// given the node. The pods go first: the controller passes over those of a node that
// it has not marked itself. It does go on to taint the node, and evict them.
func (h *Hold) mark(node *corev1.Node, v hold.NodeVerdict, now time.Time) []write {
	if v.Held || nodeCondition(node, corev1.NodeReady) == nil || marked(node) {
		return nil
	}
	h.mu.Lock()
	due := h.evaluator.mustMark(node.Name, now)
	h.mu.Unlock()
	if !due {
		return nil
	}

	var writes []write
	for _, pod := range h.caches.PodsOn(node.Name) {
		if PodReady(pod) {
			writes = append(writes, removeEndpoints(pod, "Its node is being set NotReady.", now))
		}
	}
	return append(writes, patchNode(actionMark, node, func(node *corev1.Node) {
		for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
			if c := nodeCondition(node, kind); c != nil && c.Status != corev1.ConditionUnknown {
				c.Status, c.Reason, c.Message = corev1.ConditionUnknown, "NodeStatusUnknown", "Kubelet stopped posting node status."
				c.LastTransitionTime = metav1.NewTime(now)
			}
		}
	}, "status"))
}

func (h *Hold) setEndpoints(node *corev1.Node, v hold.NodeVerdict, now time.Time) (writes []write) {
	if len(v.Remove)+len(v.Restore) == 0 || marked(node) {
		return nil
	}
	for _, pod := range h.caches.PodsOn(node.Name) {
		switch id := string(pod.UID); {
		case PodReady(pod) && slices.Contains(v.Remove, id):
			writes = append(writes, removeEndpoints(pod, "Its node is cut off, and the pod does not answer on its ports.", now))
		case removedByHold(pod) && slices.Contains(v.Restore, id):
			writes = append(writes, patchReady(actionRestore, pod, corev1.PodCondition{Status: corev1.ConditionTrue}, now))
		}
	}
	return writes
}

func removeEndpoints(pod *corev1.Pod, why string, now time.Time) write {
	return patchReady(actionRemove, pod, corev1.PodCondition{Status: corev1.ConditionFalse, Reason: hold.NotAnsweringReason, Message: why}, now)
}

// untaint leaves a late node tainted until it is NotReady.
func untaint(node *corev1.Node, v hold.NodeVerdict, _ time.Time) []write {
	if !tainted(node) || v.State != "" && !marked(node) {
		return nil
	}
	return []write{patchNode(actionUntaint, node, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isHeldTaint)
	})}
}

func taint(node *corev1.Node, v hold.NodeVerdict, _ time.Time) []write {
	if !v.Taint || tainted(node) {
		return nil
	}
	return []write{patchNode(actionTaint, node, func(node *corev1.Node) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: hold.HeldTaint, Effect: corev1.TaintEffectNoSchedule})
	})}
}

// showVerdict keeps [hold.HeldCondition] on a node from the time at which it would have
// been marked until it renews. A node on which there is nothing to say gets none.
func showVerdict(node *corev1.Node, v hold.NodeVerdict, now time.Time) []write {
	shown := nodeCondition(node, hold.HeldCondition)
	if v.State == "" && shown != nil {
		return []write{patchNode(actionCondition, node, func(node *corev1.Node) {
			node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == hold.HeldCondition })
		}, "status")}
	}

	want := corev1.NodeCondition{Type: hold.HeldCondition, Status: corev1.ConditionTrue, Reason: string(v.State), Message: explainNode(v)}
	if !v.Held {
		want.Status = corev1.ConditionFalse
	}
	switch {
	case v.State == "", undecided(v), now.Before(v.DueAt) && !marked(node), v.Held == marked(node):
		return nil
	case shown == nil && unremarkable(v), shown != nil && shown.Status == want.Status && (marked(node) || shown.Message == want.Message):
		return nil
	}
	want.LastHeartbeatTime, want.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
	if shown != nil && shown.Status == want.Status {
		want.LastTransitionTime = shown.LastTransitionTime
	}
	return []write{patchNode(actionCondition, node, func(node *corev1.Node) {
		if c := nodeCondition(node, hold.HeldCondition); c != nil {
			*c = want
		} else {
			node.Status.Conditions = append(node.Status.Conditions, want)
		}
	}, "status")}
}
