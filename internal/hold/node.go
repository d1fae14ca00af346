package hold

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Node is what a verdict needs of a Node object.
type Node struct {
	// Worker means that it can count towards a meltdown. Control-plane nodes
	// reach their API server locally, so their renewals say nothing about the way
	// that the others take.
	Worker bool
	// Workload means that ordinary pods could be scheduled to it, Kubernetes'
	// condition taints and [HeldTaint] aside. It may be a control-plane node.
	Workload bool
	// Cordoned means that it takes no new pods. That alone does not make it leave.
	Cordoned bool
	// Leaving means that it is being removed on purpose.
	Leaving bool
	// OutOfService means that an operator has declared it switched off.
	OutOfService bool
	// Ready is the Ready condition's being True.
	Ready bool
	// MarkedAt is when a controller manager set the Ready condition to Unknown,
	// by that one's clock. Zero means that it is not Unknown.
	MarkedAt time.Time
	// Override is the value of [OverrideAnnotation].
	Override NodeOverride
	// Zone is only for telling an operator. It is empty without the label.
	Zone string

	// Drained means that it is cordoned, and runs only pods that a drain leaves.
	// Only a caller that reads pods can set it.
	Drained bool
	// Local means that the probes start on this node, and so pass its network policies.
	Local bool
}

// NodeList is one reading of all nodes. A lease without a node is ignored.
type NodeList struct {
	Exchange
	Nodes map[string]Node
}

// Marked reports whether a controller manager has set n NotReady for its silence.
func (n Node) Marked() bool { return !n.MarkedAt.IsZero() }

// NeverHeld reports whether n is left to Kubernetes as soon as it is late, whatever its probes show.
func (n Node) NeverHeld() bool {
	return !n.Ready || n.OutOfService || n.Override == OverrideRelease || n.Drained && n.Override != OverrideKeep
}

func (n Node) counts() bool { return n.Worker && !n.leftToKubernetes() }

func (n Node) leftToKubernetes() bool { return n.Leaving || n.Override == OverrideRelease }

var leavingTaints = []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", corev1.TaintNodeOutOfService}

// ReadNode extracts a [Node].
func ReadNode(node *corev1.Node) Node {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	n := Node{
		Worker:   !controlPlane && !master,
		Workload: !slices.ContainsFunc(node.Spec.Taints, repelsOrdinaryPods),
		Cordoned: node.Spec.Unschedulable,
		Leaving:  node.DeletionTimestamp != nil,
		Zone:     zoneOf(node),
	}
	if i := slices.Index(nodeOverrides, NodeOverride(node.Annotations[OverrideAnnotation])); i >= 0 {
		n.Override = nodeOverrides[i] // not the node's own text, which may be large
	}
	for _, taint := range node.Spec.Taints {
		n.Leaving = n.Leaving || slices.Contains(leavingTaints, taint.Key)
		n.OutOfService = n.OutOfService || taint.Key == corev1.TaintNodeOutOfService
	}
	for _, c := range node.Status.Conditions {
		if c.Type != corev1.NodeReady {
			continue
		}
		n.Ready = c.Status == corev1.ConditionTrue
		if c.Status == corev1.ConditionUnknown {
			n.MarkedAt = later(c.LastTransitionTime.Time, time.Unix(0, 0))
		}
	}
	return n
}

// zoneOf drops what is too long for a label, since a tenant's API server may say anything.
func zoneOf(node *corev1.Node) string {
	if zone := node.Labels[corev1.LabelTopologyZone]; len(zone) <= validation.LabelValueMaxLength {
		return zone
	}
	return ""
}

func repelsOrdinaryPods(taint corev1.Taint) bool {
	byCondition := strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != corev1.TaintNodeOutOfService
	return taint.Effect != corev1.TaintEffectPreferNoSchedule && !byCondition && taint.Key != HeldTaint
}

// NodeOverride is what an operator has asked for one node. Empty means nothing.
type NodeOverride string

const (
	// OverrideKeep holds the node whenever its lease is late, whatever the evidence.
	OverrideKeep NodeOverride = "keep"
	// OverrideRelease leaves the node to Kubernetes.
	OverrideRelease NodeOverride = "release"
)

var nodeOverrides = []NodeOverride{OverrideKeep, OverrideRelease}
