package controllers

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const defaultGrace = 50 * time.Second

func (r *rig) testNodeIPAM(t *testing.T) {
	pods, services := netip.MustParsePrefix(clusterCIDR), netip.MustParsePrefix(serviceCIDR)
	taken := sets.New[netip.Prefix]()
	for _, name := range r.nodes.Names() {
		node := await(t, r.CoreV1().Nodes(), name, "a CIDR", func(n *corev1.Node) bool { return n.Spec.PodCIDR != "" })
		cidr, err := netip.ParsePrefix(node.Spec.PodCIDR)
		labtest.Must(t, err)
		if cidr.Bits() != nodeMaskSize || !pods.Contains(cidr.Addr()) || cidr.Overlaps(services) || taken.Has(cidr) {
			t.Errorf("%s has %v, want a /%d of its own, in %v and outside %v", name, cidr, nodeMaskSize, pods, services)
		}
		taken.Insert(cidr)
	}
}

func (r *rig) testNodeLifecycle(t *testing.T) {
	const doomed = "doomed"
	ns, nodes := newNamespace(t, r), r.CoreV1().Nodes()
	labtest.Must(t, r.nodes.Join(t.Context(), fleet.Node{Name: doomed}))
	await(t, nodes, doomed, "the node to be noticed", func(n *corev1.Node) bool { return len(n.Spec.Taints) == 0 })
	spec := podSpec()
	spec.NodeName, spec.NodeSelector = doomed, nil
	spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
	}}
	create(t, r.CoreV1().Pods(ns), &corev1.Pod{ObjectMeta: appMeta, Spec: spec})
	r.awaitPods(t, ns, 1)

	labtest.Must(t, r.nodes.Kill(doomed))
	node := await(t, nodes, doomed, "the node to be tainted", func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == corev1.TaintNodeUnreachable && taint.Effect == corev1.TaintEffectNoExecute
		})
	})
	await(t, r.CoreV1().Pods(ns), app, "the pod to be evicted", func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })

	ready := node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })]
	if ready.Status != corev1.ConditionUnknown {
		t.Errorf("Ready is %s, want Unknown", ready.Status)
	}
	// The objects' own times do not depend on when this test got to look. A
	// condition keeps whole seconds.
	lease, err := r.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), doomed, metav1.GetOptions{})
	labtest.Must(t, err)
	if silence := ready.LastTransitionTime.Sub(lease.Spec.RenewTime.Truncate(time.Second)); silence < grace || silence >= defaultGrace {
		t.Errorf("marked after %v of silence, want at least the set %v and less than the default %v", silence, grace, defaultGrace)
	}
	_, marked, err := r.cluster.ReadyNodes(t.Context())
	labtest.Must(t, err)
	if !slices.Equal(marked, []string{doomed}) {
		t.Errorf("%v are not Ready, want only %s", marked, doomed)
	}
}
