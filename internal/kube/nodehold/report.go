package nodehold

import (
	"fmt"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

// The reasons of Events, which are also the values of a metric's label.
const (
	reasonStarted    = "HoldStarted"
	reasonResumed    = "HoldResumed"
	reasonPlanned    = "HoldPlanned"
	reasonTotal      = "HoldTotal"
	reasonPartial    = "HoldPartial"
	reasonLetGo      = "HoldLetGo"
	reasonGaveWay    = "HoldGaveWay"
	reasonRecovering = "HoldRecovering"
	reasonReleased   = "HoldReleased"
	reasonEnded      = "HoldEnded"
	reasonManyNodes  = "HoldManyNodes"
)

var reasons = []string{
	reasonStarted, reasonResumed, reasonPlanned, reasonTotal, reasonPartial, reasonLetGo, reasonGaveWay, reasonRecovering, reasonReleased, reasonEnded, reasonManyNodes,
}

// reporter turns each change of status into a metric, a log line and an Event.
type reporter struct {
	cfg     Config
	log     logr.Logger
	events  Recorder
	metrics *Metrics
	caches  Caches

	last  *status
	nodes map[string]nodeReport

	minuteAt           time.Time
	announced, omitted int // changes of nodes' verdicts since minuteAt
}

func (r *reporter) report(s *status, now time.Time) {
	if s.role != Leader {
		r.last = &status{}
		r.metrics.set(r.last, r.cfg.ObserveOnly)
		clear(r.nodes)
		return
	}
	last := r.last
	r.last = s
	r.metrics.set(s, r.cfg.ObserveOnly)
	r.reportNodes(last, s, now)

	if s.grace > r.cfg.Grace && s.grace != last.grace && !r.cfg.ObserveOnly && !r.cfg.ByPolicy {
		r.log.Info("Raising --node-monitor-grace-period to three lease renewals, so that a meltdown shows before a node is marked",
			"configured", r.cfg.Grace, "renewal", s.Renewal, "grace", s.grace)
	}
	if dead := s.in(hold.NodeDead); dead > last.in(hold.NodeDead) && last.Held() {
		r.announce(s, reasonLetGo, fmt.Sprintf("%d late nodes do not answer while others do, and are left to Kubernetes", dead))
	}
	if s.State() != last.State() {
		reason, message := r.explain(last, s)
		r.announce(s, reason, message)
	}
}

func (r *reporter) explain(last, s *status) (reason, message string) {
	numbers := fmt.Sprintf("%d of %d counted nodes are late", s.Late, s.Counted)
	switch state := s.State(); {
	case state == hold.StateSteady:
		return reasonEnded, fmt.Sprintf("the hold has ended with %d nodes NotReady; %s", s.notReady, numbers)
	case state == hold.StateResuming:
		return reasonResumed, "continuing the hold that began at " + s.Since.UTC().Format(time.RFC3339)
	case state == hold.StateReleased:
		return reasonReleased, fmt.Sprintf("an operator has released the hold; nodes that do not renew within %v go NotReady", s.grace)
	case state == hold.StatePlanned:
		return reasonPlanned, "an operator has asked for a hold; late nodes stay Ready unless they are found dead"
	case !last.Held():
		return reasonStarted, fmt.Sprintf("%s, and stay Ready unless they are found dead. To release: kubectl -n %s annotate lease %s %s=true",
			numbers, r.cfg.Lease.Namespace, r.cfg.Lease.Name, ReleaseAnnotation)
	case state == hold.StatePartial:
		return reasonPartial, numbers + ", and others renew; the hold is partial"
	case state == hold.StateGaveWay:
		return reasonGaveWay, fmt.Sprintf("%s, and have been for too long; %d answer and stay held, and the rest go NotReady", numbers, s.held())
	case state == hold.StateRecovering:
		return reasonRecovering, numbers + "; the hold stands until that has been steady"
	default:
		return reasonTotal, numbers + "; the hold is total"
	}
}

func (r *reporter) announce(s *status, reason, message string) {
	eventType := corev1.EventTypeWarning
	if reason == reasonRecovering || reason == reasonPlanned || reason == reasonEnded && s.notReady == 0 {
		eventType = corev1.EventTypeNormal
	}
	if r.cfg.ObserveOnly {
		reason, message = "Observed"+reason, fmt.Sprintf("observing only: %d of %d counted nodes are late, and the state would be %s", s.Late, s.Counted, s.State())
	}
	r.metrics.events.WithLabelValues(reason).Inc()
	r.log.Info("The hold has changed", "reason", reason, "state", s.State(), "late", s.Late, "counted", s.Counted, "detail", message)
	r.events.Event(&corev1.ObjectReference{
		APIVersion: "coordination.k8s.io/v1", Kind: "Lease", Namespace: r.cfg.Lease.Namespace, Name: r.cfg.Lease.Name, UID: s.election,
	}, eventType, reason, message)
}
