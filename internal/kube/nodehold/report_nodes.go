package nodehold

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/hold"
)

const (
	// At most so many nodes get an Event and a log line in a minute. One Event on the
	// Lease counts the rest, whose verdicts are in their conditions.
	nodeEventsPerMinute = 30

	reasonBadOverride = "InvalidOverride"

	// renewing is the verdict in metrics and Events on a node that is late no more.
	renewing hold.NodeState = "Renewing"
)

var nodeStates = []hold.NodeState{hold.NodeCutOff, hold.NodeDead, hold.NodeLeaving, hold.NodeUnknown}

// nodeReport is what has been said of a node. Its evidence alone is no news.
type nodeReport struct {
	state     hold.NodeState
	held      bool
	exception hold.Exception
}

// undecided reports whether a verdict is about to be replaced by a better one.
func undecided(v hold.NodeVerdict) bool {
	return v.State == hold.NodeUnseen || v.Held && v.Evidence == hold.EvidencePending
}

// unremarkable reports whether the node fares as it would without holdfast, for no known reason.
func unremarkable(v hold.NodeVerdict) bool {
	return v.State == hold.NodeUnknown && !v.Held && v.Exception == ""
}

func explainNode(v hold.NodeVerdict) string {
	why := fmt.Sprintf("its lease is late and %s", v.Evidence)
	if v.Exception != "" {
		why += "; " + string(v.Exception)
	}
	if v.Held {
		return fmt.Sprintf("Kept Ready: %s. To let it go, annotate it with %s=%s", why, hold.OverrideAnnotation, hold.OverrideRelease)
	}
	return "Left to Kubernetes: " + why
}

// reportNodes announces each node whose verdict has changed.
func (r *reporter) reportNodes(last, s *status, now time.Time) {
	if now.Sub(r.minuteAt) >= time.Minute {
		if r.omitted > 0 {
			r.announce(s, reasonManyNodes, fmt.Sprintf("%d more verdicts have changed, and got no Event; now %s", r.omitted, countVerdicts(s)))
		}
		r.minuteAt, r.announced, r.omitted = now, 0, 0
	}

	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		v := s.Nodes[name]
		report := nodeReport{v.State, v.Held, v.Exception}
		if last, known := r.nodes[name]; undecided(v) || report == last || !known && unremarkable(v) {
			continue
		}
		r.nodes[name] = report
		r.announceNode(name, report, explainNode(v))
	}
	for _, name := range s.badOverrides {
		if node, err := r.caches.Nodes.Get(name); err == nil && !slices.Contains(last.badOverrides, name) {
			r.nodeEvent(node, corev1.EventTypeWarning, reasonBadOverride, fmt.Sprintf("The annotation %s is ignored: %.40q is neither %s nor %s",
				hold.OverrideAnnotation, node.Annotations[hold.OverrideAnnotation], hold.OverrideKeep, hold.OverrideRelease))
		}
	}
	for name := range r.nodes {
		if _, late := s.Nodes[name]; !late {
			delete(r.nodes, name)
			r.announceNode(name, nodeReport{state: renewing}, "It renews its lease again")
		}
	}
}

func (r *reporter) announceNode(name string, report nodeReport, message string) {
	node, err := r.caches.Nodes.Get(name)
	if err != nil {
		return // it has been deleted
	}
	r.metrics.verdicts.WithLabelValues(string(report.state), strconv.FormatBool(report.held)).Inc()
	eventType := corev1.EventTypeWarning
	if report.state == renewing || report.state == hold.NodeLeaving {
		eventType = corev1.EventTypeNormal
	}
	r.nodeEvent(node, eventType, "Node"+string(report.state), message)
}

func (r *reporter) nodeEvent(node *corev1.Node, eventType, reason, message string) {
	if r.announced++; r.announced > nodeEventsPerMinute {
		r.omitted++
		return
	}
	if r.cfg.ObserveOnly {
		reason, message = "Observed"+reason, "Observing only. "+message
	}
	r.log.Info("A node's hold has changed", "node", node.Name, "reason", reason, "detail", message)
	r.events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}, eventType, reason, message)
}

// count returns the number of nodes whose verdict is decided, and matches.
func (s *status) count(matches func(hold.NodeVerdict) bool) (n int) {
	for _, v := range s.Nodes {
		if !undecided(v) && matches(v) {
			n++
		}
	}
	return n
}

func (s *status) in(state hold.NodeState) int {
	return s.count(func(v hold.NodeVerdict) bool { return v.State == state })
}

func (s *status) held() int { return s.count(func(v hold.NodeVerdict) bool { return v.Held }) }

func countVerdicts(s *status) string {
	counts := make([]string, len(nodeStates))
	for i, state := range nodeStates {
		counts[i] = fmt.Sprint(s.in(state), " ", state)
	}
	return fmt.Sprintf("%s; %d are held", strings.Join(counts, ", "), s.held())
}
