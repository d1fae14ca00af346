package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/cli/terminal"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/prober/status"
)

// ClusterStatus is the hold on the cluster's own nodes. What is not known is left out.
type ClusterStatus struct {
	Part   Part      `json:"part"`
	Lease  string    `json:"lease"`
	State  string    `json:"state"`
	Since  time.Time `json:"since,omitzero"`
	Detail string    `json:"detail,omitempty"`
	// Nodes counts the workers, and other nodes that are late.
	Nodes *Nodes `json:"nodes,omitempty"`
	// HoldUntil is the end of a planned hold that has not expired.
	HoldUntil time.Time    `json:"holdUntil,omitzero"`
	LateNodes []NodeStatus `json:"lateNodes,omitempty"`
}

// NodeStatus is one of the cluster's own nodes. Its text is safe for a terminal.
type NodeStatus struct {
	Name      string    `json:"name"`
	Zone      string    `json:"zone,omitempty"`
	Late      bool      `json:"late"`
	RenewedAt time.Time `json:"renewedAt,omitzero"`
	// MarkedAt is when it was set NotReady for its silence.
	MarkedAt time.Time `json:"markedAt,omitzero"`
	// Held, Verdict and Evidence are from its condition, which it gets once its grace is over.
	Held     bool              `json:"held,omitempty"`
	Verdict  hold.NodeState    `json:"verdict,omitempty"`
	Evidence string            `json:"evidence,omitempty"`
	Override hold.NodeOverride `json:"override,omitempty"`

	worker bool
}

// atRisk reports whether only a renewal or a hold keeps the node Ready.
func (n NodeStatus) atRisk() bool { return n.Late && n.MarkedAt.IsZero() }

// alive reports whether a late node is known to be only cut off.
func (n NodeStatus) alive() bool { return n.Verdict == hold.NodeCutOff }

// nodes dates each renewal by the API server's clock, as a node's own may be wrong.
func (h *Host) nodes(ctx context.Context) ([]NodeStatus, error) {
	list, err := h.core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the nodes: %w", err)
	}
	leases, err := h.leases.Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot list the nodes' leases: %w", err)
	}
	now, index := h.clock.now(), map[string]int{}
	nodes := make([]NodeStatus, len(list.Items))
	for i := range list.Items {
		nodes[i], index[list.Items[i].Name] = readNode(&list.Items[i]), i
	}
	for _, lease := range leases.Items {
		if i, ok := index[lease.Name]; ok {
			renewal := cmp.Or(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second/4, hold.DefaultRenewal)
			nodes[i].RenewedAt = election.ReadAnnotation(&lease, now).RenewedAt.UTC().Truncate(time.Second)
			nodes[i].Late = now.Sub(nodes[i].RenewedAt) > hold.LateAfter(renewal)+time.Second // for the cut to the second
		}
	}
	return nodes, nil
}

func readNode(node *corev1.Node) NodeStatus {
	read := hold.ReadNode(node)
	n := NodeStatus{Name: terminal.Safe(node.Name), Zone: terminal.Safe(read.Zone), MarkedAt: read.MarkedAt.UTC(), Override: read.Override, worker: read.Worker}
	for _, c := range node.Status.Conditions {
		if c.Type == hold.HeldCondition { // A kubelet can write it too.
			evidence, _, _ := strings.Cut(c.Message, ". To let it go")
			n.Held, n.Verdict = c.Status == corev1.ConditionTrue && !read.Marked(), hold.NodeState(terminal.Safe(fmt.Sprintf("%.40s", c.Reason)))
			n.Evidence = terminal.Safe(fmt.Sprintf("%.300s", evidence))
		}
	}
	return n
}

// where returns the nodes that match.
func (c *cluster) where(matches func(NodeStatus) bool) []NodeStatus {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n NodeStatus) bool { return !matches(n) })
}

// status returns nil for no cluster.
func (c *cluster) status(now time.Time) *ClusterStatus {
	if c == nil {
		return nil
	}
	s := &ClusterStatus{Part: c.part, Lease: c.lease.Namespace + "/" + c.lease.Name, LateNodes: c.where(func(n NodeStatus) bool { return n.Late })}
	details, atRisk := []string{"by the " + string(c.part)}, c.where(NodeStatus.atRisk)
	if !c.acting {
		details = append(details, c.absence())
	}
	switch {
	case c.off():
		s.State, details = stateInactive, append(details, "the policy holds nothing")
	case c.acting:
		s.State, s.Since = terminal.Safe(cmp.Or(string(c.record.State), status.StateHealthy)), c.record.Since
	case !c.policy.until.IsZero() && len(atRisk) > 0: // Nobody is left to write that.
		first := slices.MinFunc(atRisk, func(a, b NodeStatus) int { return a.RenewedAt.Compare(b.RenewedAt) })
		s.State, s.Since = string(hold.StateHolding), cmp.Or(c.record.Since, first.RenewedAt)
	default:
		s.State = stateUnknown
	}
	if !c.acting && !c.policy.until.IsZero() {
		details = append(details, "the policy holds until "+timestamp(c.policy.until))
	}

	if c.nodesErr == nil {
		s.Nodes = &Nodes{Late: len(s.LateNodes), Counted: len(c.where(func(n NodeStatus) bool { return n.worker || n.Late })), Marked: len(s.LateNodes) - len(atRisk)}
		if held := len(c.where(func(n NodeStatus) bool { return n.Late && n.Held })); held > 0 && !c.off() { // Their conditions outlast the policy.
			details = append(details, fmt.Sprintf("held nodes: %d", held))
		}
		if s.Nodes.Marked > 0 {
			details = append(details, fmt.Sprintf("NotReady nodes: %d", s.Nodes.Marked))
		}
	}
	if now.Before(c.record.HoldUntil) {
		s.HoldUntil, details = c.record.HoldUntil, append(details, "a hold is ordered until "+timestamp(c.record.HoldUntil))
	}
	if err := cmp.Or(c.nodesErr, c.policy.err); err != nil {
		details = append(details, err.Error())
	}
	s.Detail = terminal.Safe(strings.Join(details, "; "))
	return s
}
