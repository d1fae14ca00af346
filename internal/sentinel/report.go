package sentinel

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

// The reasons of the sentinel's own Events. Package nodehold has those of the hold.
const (
	reasonStandingDown    = "SentinelStandingDown"
	reasonHolding         = "SentinelHolding"
	reasonFailedOver      = "NodeFailedOver"
	reasonMarkedWhileHeld = "NodeMarkedWhileHeld"
)

// standing is why the sentinel leaves the policy without an expiry, as a metric's label.
type standing string

const (
	notStandingDown     standing = ""
	standingObserveOnly standing = "observe_only"
	standingManager     standing = "controller_manager"
)

func (w *Writer) standing() standing {
	switch {
	case w.cfg.ObserveOnly:
		return standingObserveOnly
	case w.caches.renewals.managerHolds(time.Now()):
		return standingManager
	default:
		return notStandingDown
	}
}

// reportStanding has the leader announce each change from last.
func (w *Writer) reportStanding(log klog.Logger, last *standing) {
	current := w.standing()
	if current == *last || w.role() != nodehold.Leader {
		return
	}
	*last = current
	reason, message := reasonStandingDown, "The sentinel only observes. Its policy refuses nothing, and it changes no node or pod."
	switch current {
	case standingManager:
		message = "holdfast's controller manager holds this cluster's nodes, so the sentinel's policy refuses nothing. Fast failover goes on."
	case notStandingDown:
		reason, message = reasonHolding, "holdfast's controller manager no longer leads, so the sentinel holds this cluster's nodes."
	case standingObserveOnly:
	}
	about := corev1.ObjectReference{APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: w.caches.namespace, Name: w.elector.Lease().Name}
	if lease, err := w.caches.Leases.Leases(about.Namespace).Get(about.Name); err == nil {
		about.UID = lease.UID
	}
	log.Info(message, "reason", reason)
	w.events.Send(events.Event{About: about, Type: corev1.EventTypeNormal, Reason: reason, Message: message})
}

func (w *Writer) reportFailover(log klog.Logger, node string, down hold.Down, failed int) {
	removed := len(down.Remove) - failed
	reason, message := reasonFailedOver, fmt.Sprintf("It does not answer the other nodes. %d of its pods have lost their endpoints", removed)
	if w.cfg.ObserveOnly {
		reason, message = "Observed"+reason, fmt.Sprintf("Observing only. It does not answer the other nodes. %d of its pods would lose their endpoints", removed)
	} else {
		w.metrics.countFailover(removed, down.Kept, failed)
	}
	if down.Kept > 0 {
		message += fmt.Sprintf("; %d keep them until it is NotReady, since a Service has no other", down.Kept)
	}
	log.Info("A node has died", "node", node, "reason", reason, "detail", message)
	w.warnOf(node, reason, message)
}

// checkMarked notices a node that goes NotReady though the policy should have refused that.
func (w *Writer) checkMarked(change informer.Change[*corev1.Node]) {
	if change.Old == nil || change.New == nil || !hold.ReadNode(change.Old).Ready {
		return
	}
	name := change.New.Name
	if node := hold.ReadNode(change.New); !node.Marked() || node.OutOfService || w.role() != nodehold.Leader || !w.parameter.holds(name, time.Now()) {
		return
	}
	if verdict := w.hold.Verdict(name); verdict.State == hold.NodeCutOff && verdict.Exception == "" {
		w.metrics.markedWhileHeld.Inc()
		w.warnOf(name, reasonMarkedWhileHeld, "It went NotReady while the sentinel held it. The policy may not bind this cluster's node controller: run holdfast doctor.")
	}
}

func (w *Writer) warnOf(name, reason, message string) {
	if node, err := w.caches.Nodes.Get(name); err == nil {
		w.events.Send(events.Event{
			About: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID},
			Type:  corev1.EventTypeWarning, Reason: reason, Message: message, LeaseMessage: name + ": " + message,
		})
	}
}
