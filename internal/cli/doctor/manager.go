package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/holdfast-k8s/holdfast/internal/cli/admin"
	"github.com/holdfast-k8s/holdfast/internal/daemon/election"
	"github.com/holdfast-k8s/holdfast/internal/hold"
	"github.com/holdfast-k8s/holdfast/internal/kube/nodehold"
)

// The two programs. Each name is also that of an election Lease: the default, and the chart's.
const (
	stockManager = admin.StockManagerLease
	chartManager = admin.ChartManagerLease
)

// The checks of holdfast's controller manager.
const (
	checkManager Check = "manager"
	checkNodes   Check = "nodes"
	checkStock   Check = "stock"
)

// managerChecker is one run of the checks of holdfast's controller manager.
type managerChecker struct {
	leases coordinationv1client.LeasesGetter
	core   corev1client.CoreV1Interface
	now    func() time.Time // by the API server's clock
	out    scope

	// find sets these.
	elections  []coordinationv1.Lease
	own, stock []managerPod
	podsErr    error
}

func newManagerChecker(cluster *rest.Config, now func() time.Time, out scope) (*managerChecker, error) {
	leases, leasesErr := coordinationv1client.NewForConfig(cluster)
	core, coreErr := corev1client.NewForConfig(cluster)
	return &managerChecker{leases: leases, core: core, now: now, out: out}, cmp.Or(leasesErr, coreErr)
}

// find reports whether the cluster has holdfast's controller manager, or lacks one that it relies on.
// Whoever may not list Leases sees none.
func (m *managerChecker) find(ctx context.Context) bool {
	list, err := m.leases.Leases(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=" + corev1.NamespaceNodeLease})
	if err != nil {
		return false
	}
	namespaces := sets.New(metav1.NamespaceSystem)
	for _, lease := range list.Items {
		if isStockLease(lease) || lease.Name == chartManager || admin.TakenToHold(lease) {
			m.elections = append(m.elections, lease)
			namespaces.Insert(lease.Namespace)
		}
	}
	for _, namespace := range sets.List(namespaces) {
		if pods, err := m.core.Pods(namespace).List(ctx, metav1.ListOptions{}); err != nil {
			m.podsErr = err
		} else {
			m.addPods(pods.Items)
		}
	}
	return m.expected()
}

func (m *managerChecker) addPods(pods []corev1.Pod) {
	for _, pod := range managerPods(pods) {
		if pod.isHoldfast() {
			m.own = append(m.own, pod)
		} else if pod.Namespace == metav1.NamespaceSystem { // Others are those of a host's tenants.
			m.stock = append(m.stock, pod)
		}
	}
}

func (m *managerChecker) expected() bool {
	relied := len(m.stock) > 0 && len(m.stockWith(lifecycleController)) == 0
	return len(m.own) > 0 || slices.ContainsFunc(m.elections, func(lease coordinationv1.Lease) bool {
		if isStockLease(lease) {
			return admin.TakenToHold(lease)
		}
		return m.holder(lease) != "" || relied // The chart leaves its Lease behind.
	})
}

func isStockLease(lease coordinationv1.Lease) bool {
	return lease.Namespace == metav1.NamespaceSystem && lease.Name == stockManager
}

func (m *managerChecker) holder(lease coordinationv1.Lease) string {
	return election.ReadAnnotation(&lease, m.now()).Holder
}

func (m *managerChecker) stockWith(controller string) (names []string) {
	for _, pod := range m.stock {
		if pod.enables(controller) {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (m *managerChecker) check(ctx context.Context) {
	holds := m.checkElection()
	if nodes, err := m.core.Nodes().List(ctx, metav1.ListOptions{}); err != nil {
		m.out.add(Unknown, checkNodes, "the nodes cannot be checked: "+err.Error(), "Run this again, with the right to list them.")
	} else {
		checkNodeLeftovers(m.out, nodes.Items, holds)
	}
}

// checkElection reports whether a leader holds nodes.
func (m *managerChecker) checkElection() bool {
	if m.podsErr != nil {
		m.out.add(Unknown, checkManager, "the controller managers' flags cannot be checked: "+m.podsErr.Error(), "Run this again, with the right to list pods.")
	}
	holding := m.checkReplicas()
	// During a leader migration, one process has a second Lease.
	leads := func(lease coordinationv1.Lease) bool { return admin.TakenToHold(lease) && m.holder(lease) != "" }
	i := slices.IndexFunc(m.elections, func(lease coordinationv1.Lease) bool { return leads(lease) && isStockLease(lease) })
	if i < 0 {
		i = slices.IndexFunc(m.elections, leads)
	}
	const advice = "Check that its pods run and reach the API server, and read their logs. Replace every stock replica that shares its Lease."
	switch {
	case i >= 0:
		lease := m.elections[i]
		m.out.pass(checkManager, fmt.Sprintf("%.100s leads on the Lease %s/%s, and holds nodes that are cut off", m.holder(lease), lease.Namespace, lease.Name))
		m.checkStock(lease)
		if hold.State(lease.Annotations[nodehold.StateAnnotation]) == hold.StateReleased {
			m.out.add(Warning, checkManager, "its hold was released, and the nodes that were late then are not protected", "Bring them back, or delete them.")
		}
		return true
	case slices.ContainsFunc(holding, func(p managerPod) bool { return p.ready() && !p.switchedOn("leader-elect", true) }):
		m.out.pass(checkManager, "it runs without leader election, and holds nodes that are cut off")
		m.checkStock(coordinationv1.Lease{})
		return true
	case len(holding) == 0 && len(m.own) > 0 && slices.ContainsFunc(m.own, managerPod.ready): // checkReplicas has said why.
	case len(m.stock) > 0 && len(m.stockWith(lifecycleController)) == 0:
		m.out.add(Error, checkManager, "no replica leads and holds, and the stock one has no "+lifecycleController+", so dead nodes may stay Ready",
			advice+" If you have removed it, turn the stock one's controllers on again.")
	default:
		m.out.add(Error, checkManager, "no replica leads and holds, so no node is held", advice)
	}
	return false
}

// checkReplicas returns those that would hold nodes if they led.
func (m *managerChecker) checkReplicas() (holding []managerPod) {
	for _, pod := range m.own {
		if flag := pod.whyNotHolding(); flag != "" {
			m.out.add(Warning, checkManager, fmt.Sprintf("the pod %s has %s, so no node is held while it leads", pod.Name, flag), "Change that flag when you want it to hold.")
		} else {
			holding = append(holding, pod)
		}
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static && pod.Labels["tier"] == "control-plane" && pod.Annotations[replacedImageAnnotation] == "" {
			m.out.add(Warning, checkManager, fmt.Sprintf("the pod %s lacks the annotation %s, so kubeadm's upgrades will not renew its certificate", pod.Name, replacedImageAnnotation),
				"Add the patch kube-controller-manager+json.yaml on its node, and run kubeadm certs check-expiration there.")
		}
	}
	return holding
}

// checkStock looks for a stock node controller that runs beside the leader of lease, or could follow it.
func (m *managerChecker) checkStock(lease coordinationv1.Lease) {
	const advice = "Add -" + lifecycleController + ",-" + evictionController + " to its --controllers."
	marking, evicting := m.stockWith(lifecycleController), m.stockWith(evictionController)
	stockLeads := slices.ContainsFunc(m.elections, func(l coordinationv1.Lease) bool { return isStockLease(l) && m.holder(l) != "" })
	switch {
	case isStockLease(lease) && len(marking) > 0:
		m.out.add(Warning, checkStock, "no node is held if a stock replica takes over: "+strings.Join(marking, ", "), "Give every replica holdfast's image.")
	case isStockLease(lease):
		m.out.pass(checkStock, "holdfast has the stock controller manager's Lease, and no stock replica is seen")
	case len(marking) > 0:
		m.out.add(Error, checkStock, "the stock controller manager still sets held nodes NotReady: "+strings.Join(marking, ", "), advice)
	case len(evicting) > 0:
		m.out.add(Warning, checkStock, "the stock controller manager still evicts pods that could run nowhere else: "+strings.Join(evicting, ", "), advice)
	case len(m.stock) == 0 && stockLeads:
		m.out.add(Unknown, checkStock, "a stock controller manager runs, but not in a pod that shows whether it sets nodes NotReady", "Check it by hand. "+advice)
	default:
		m.out.pass(checkStock, "no stock node controller runs beside it")
	}
}

// checkNodeLeftovers finds what an operator or an earlier hold has left on nodes.
func checkNodeLeftovers(out scope, nodes []corev1.Node, holds bool) {
	var overridden, tainted []string
	for _, node := range nodes {
		if _, ok := node.Annotations[hold.OverrideAnnotation]; ok {
			overridden = append(overridden, node.Name)
		}
		if !holds && slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == hold.HeldTaint }) {
			tainted = append(tainted, node.Name)
		}
	}
	if len(overridden) > 0 {
		out.add(Warning, checkNodes, fmt.Sprintf("%d of the nodes, such as %s, are held always or never, whatever the evidence", len(overridden), overridden[0]),
			"When that has served its purpose: kubectl annotate node NODE "+hold.OverrideAnnotation+"-")
	}
	if len(tainted) > 0 {
		out.add(Warning, checkNodes, fmt.Sprintf("%d of the nodes, such as %s, have a hold's taint, and no controller manager will remove it", len(tainted), tainted[0]),
			"kubectl taint node NODE "+hold.HeldTaint+"-")
	}
	if len(overridden)+len(tainted) == 0 {
		out.pass(checkNodes, "no node has an override, or a taint that is left over")
	}
}
