package controllers

import (
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-k8s/holdfast/internal/lab/fleet"
)

const defaultGrace = 50 * time.Second

func (r *rig) testNodeIPAM() {
	pods, services := netip.MustParsePrefix(clusterCIDR), netip.MustParsePrefix(serviceCIDR)
	taken := sets.New[netip.Prefix]()
	for _, name := range r.Nodes.Names() {
		node := await(r.T, r.CoreV1().Nodes(), name, "a CIDR", func(n *corev1.Node) bool { return n.Spec.PodCIDR != "" })
		cidr, err := netip.ParsePrefix(node.Spec.PodCIDR)
		r.Must(err)
		if cidr.Bits() != nodeMaskSize || !pods.Contains(cidr.Addr()) || cidr.Overlaps(services) || taken.Has(cidr) {
			r.Errorf("%s has %v, want a /%d of its own, in %v and outside %v", name, cidr, nodeMaskSize, pods, services)
		}
		taken.Insert(cidr)
	}
}

func (r *rig) testNodeLifecycle() {
	const doomed = "doomed"
	nodes := r.CoreV1().Nodes()
	r.Must(r.Fleet.Join(r.Context(), fleet.Node{Name: doomed}))
	await(r.T, nodes, doomed, "the node to be noticed", func(n *corev1.Node) bool { return len(n.Spec.Taints) == 0 })
	spec := podSpec()
	spec.NodeName, spec.NodeSelector = doomed, nil
	spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(1)),
	}}
	create(r.T, r.CoreV1().Pods(r.Namespace), &corev1.Pod{ObjectMeta: appMeta, Spec: spec})
	r.awaitPods(1)

	r.Must(r.Nodes.Kill(doomed))
	node := await(r.T, nodes, doomed, "the node to be tainted", func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == corev1.TaintNodeUnreachable && taint.Effect == corev1.TaintEffectNoExecute
		})
	})
	await(r.T, r.CoreV1().Pods(r.Namespace), app, "the pod to be evicted", func(p *corev1.Pod) bool { return p.DeletionTimestamp != nil })

	ready := node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })]
	if ready.Status != corev1.ConditionUnknown {
		r.Errorf("Ready is %s, want Unknown", ready.Status)
	}
	// The objects' own times do not depend on when this test got to read them. A
	// condition keeps whole seconds.
	lease, err := r.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(r.Context(), doomed, metav1.GetOptions{})
	r.Must(err)
	if silence := ready.LastTransitionTime.Sub(lease.Spec.RenewTime.Truncate(time.Second)); silence < grace || silence >= defaultGrace {
		r.Errorf("NotReady after %v of silence, want at least the set %v and less than the default %v", silence, grace, defaultGrace)
	}
	_, notReady, err := r.Cluster.ReadyNodes(r.Context())
	r.Must(err)
	if !slices.Equal(notReady, []string{doomed}) {
		r.Errorf("%v are not Ready, want only %s", notReady, doomed)
	}
}
