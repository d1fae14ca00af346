package graph

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// When a node goes silent, the controller manager sets its Ready condition to Unknown, and then its pods' to false. An
// EndpointSlice does not tell that from a failed probe. The Pod does, since its containers are still ready. But pods
// are too many to watch, so the graph asks for each one that it needs, and meanwhile goes by what it has seen.
const (
	// markMargin is how long before its node an endpoint may seem to have been marked, by the order of watches or by
	// clocks. It is less than a grace period, in which the silent node has reported no probe.
	markMargin = 10 * time.Second
	// nodeLag is how long the last endpoints of a backend wait for their Node's watch to explain them.
	nodeLag = 2 * time.Second
	// returnTime is how long a kubelet that is back may take to report its pods.
	returnTime = 2 * time.Minute
	// askInterval is how often a pod is read meanwhile. If it is reported as failing, its endpoint does not change.
	askInterval = 5 * time.Second
)

// A Node is what the graph reads of one.
type Node struct {
	metav1.ObjectMeta `json:"metadata"`
	Ready             corev1.ConditionStatus `json:"ready"`
	Since             time.Time              `json:"since"`
}

func trimNode(node *corev1.Node) *Node {
	trimmed := &Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion}}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			trimmed.Ready, trimmed.Since = c.Status, c.LastTransitionTime.Time
		}
	}
	return trimmed
}

// A Pod is what the graph reads of one.
type Pod struct {
	metav1.ObjectMeta `json:"metadata"`
	// Passing means that its containers were ready at the kubelet's last report, and its readiness gates are open.
	Passing bool `json:"passing"`
}

func trimPod(pod *corev1.Pod) *Pod {
	holds := func(t corev1.PodConditionType) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
	}
	closed := func(gate corev1.PodReadinessGate) bool { return !holds(gate.ConditionType) }
	return &Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Passing:    holds(corev1.ContainersReady) && !slices.ContainsFunc(pod.Spec.ReadinessGates, closed),
	}
}

// An unreadyEndpoint is the history of one that does not serve.
type unreadyEndpoint struct {
	pod types.UID
	// since is when it was first seen so, and served whether it was seen to serve before that.
	since  time.Time
	served bool
	// marked means that it stopped when its node went silent.
	marked bool
	asked  time.Time
	// silentSince is when its node last went silent.
	silentSince time.Time
}

// noteReadiness keeps the history of a slice's endpoints.
func (g *Graph) noteReadiness(ref Ref, old, updated Object) {
	before := g.unready[ref]
	delete(g.unready, ref)
	slice, _ := updated.(*discoveryv1.EndpointSlice)
	if slice == nil {
		return
	}
	for i := range slice.Endpoints {
		e := &slice.Endpoints[i]
		if serves(e) {
			continue
		}
		history := before[addressOf(e)]
		if history == nil || history.pod != podOf(e).UID {
			history = &unreadyEndpoint{pod: podOf(e).UID, since: g.update.now}
			if old != nil {
				history.served = slices.ContainsFunc(old.(*discoveryv1.EndpointSlice).Endpoints, func(o discoveryv1.Endpoint) bool {
					return addressOf(&o) == addressOf(e) && podOf(&o).UID == history.pod && serves(&o)
				})
			}
		}
		if g.unready[ref] == nil {
			g.unready[ref] = map[string]*unreadyEndpoint{}
		}
		g.unready[ref][addressOf(e)] = history
	}
}

// podOf returns the zero reference for an endpoint that is no pod.
func podOf(e *discoveryv1.Endpoint) corev1.ObjectReference {
	if e.TargetRef == nil || Kind(e.TargetRef.Kind) != KindPod {
		return corev1.ObjectReference{}
	}
	return *e.TargetRef
}

// rankUnready lets an endpoint keep its traffic if nothing is wrong with it but that its node is, or was, silent.
func (g *Graph) rankUnready(slice *discoveryv1.EndpointSlice, e *discoveryv1.Endpoint) rank {
	if e.NodeName == nil {
		return rankNever
	}
	history := g.unready[RefOf(slice)][addressOf(e)]
	terminating := ptr.Deref(e.Conditions.Terminating, false)
	switch node := get[*Node](g, newRef(kindNode, "", *e.NodeName)); {
	case node == nil:
	case node.Ready == corev1.ConditionUnknown && terminating:
		// An eviction stops no pod on a node that does not hear of it.
		return max(rankFallback, g.rankOnSilentNode(slice.Namespace, e, history, node))
	case node.Ready == corev1.ConditionUnknown:
		return g.rankOnSilentNode(slice.Namespace, e, history, node)
	case node.Ready == corev1.ConditionTrue && !terminating:
		return g.rankOnReadyNode(slice.Namespace, e, history, node)
	}
	return rankNever
}

func (g *Graph) rankOnSilentNode(namespace string, e *discoveryv1.Endpoint, history *unreadyEndpoint, node *Node) rank {
	// The node may have been back for a moment, and have reported the pod.
	if !history.silentSince.Equal(node.Since) {
		history.silentSince, history.asked = node.Since, time.Time{}
	}
	withNode := !history.since.Before(node.Since.Add(-markMargin))
	history.marked = history.marked || history.served && withNode
	switch pod := g.pod(namespace, e, history); {
	case pod != nil && pod.Passing, pod == nil && history.marked:
		return rankSilent
	case pod == nil && withNode:
		return rankFallback // The gateway has started since.
	}
	return rankNever
}

// rankOnReadyNode allows for a node that is back before its pods are, and for a watch of Nodes that is behind.
func (g *Graph) rankOnReadyNode(namespace string, e *discoveryv1.Endpoint, history *unreadyEndpoint, node *Node) rank {
	start := node.Since
	if history.served && history.since.After(start) {
		start = history.since
	}
	if !g.until(start.Add(returnTime)) {
		return rankNever
	}
	switch pod := g.pod(namespace, e, history); {
	case pod != nil && pod.Passing:
		if !g.until(history.asked.Add(askInterval)) {
			g.ask(namespace, e, history)
			g.until(history.asked.Add(askInterval))
		}
		return rankSilent
	case pod == nil && history.marked:
		return rankSilent
	case pod == nil && history.served && g.until(history.since.Add(nodeLag)):
		return rankLastResort
	}
	return rankNever
}

// pod returns an endpoint's, or nil until the answer has come.
func (g *Graph) pod(namespace string, e *discoveryv1.Endpoint, history *unreadyEndpoint) *Pod {
	name := podOf(e).Name
	if name == "" {
		return nil
	}
	// An answer is forgotten while no backend reads it.
	ref := newRef(KindPod, namespace, name)
	if history.asked.IsZero() || !g.cell(ref).used {
		g.ask(namespace, e, history)
	}
	pod := get[*Pod](g, ref)
	if pod == nil || pod.UID != history.pod {
		return nil
	}
	return pod
}

func (g *Graph) ask(namespace string, e *discoveryv1.Endpoint, history *unreadyEndpoint) {
	history.asked = g.update.now
	g.update.Ask = append(g.update.Ask, types.NamespacedName{Namespace: namespace, Name: podOf(e).Name})
}

// until reports whether a time is yet to come. If so, the backend that is being made is made again then.
func (g *Graph) until(t time.Time) bool {
	if !g.update.now.Before(t) {
		return false
	}
	if at, found := g.wake[g.making]; !found || t.Before(at) {
		g.wake[g.making] = t
	}
	return true
}
