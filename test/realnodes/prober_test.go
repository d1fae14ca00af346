package realnodes

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/machine"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

const tenantName = "tenant"

// testProber has the prober's pod stop a tenant's controller manager, which is a pod of the
// same host. The tenant's nodes are real too.
func testProber(h fixture) {
	tenant := startTenant(h)
	managers := func(want int) labtest.Check {
		return h.pods(tenantName, "", want, func(pod corev1.Pod) bool { return want == 0 || pod.Status.Phase == corev1.PodRunning })
	}
	client, err := web.StartClientPod(starting(h.T), tenant.Cluster, tenant.Nodes, "node-0")
	h.Must(err)

	h.Eventually("the prober to see the tenant", h.proberSees("healthy"))
	h.Must(tenant.Nodes.Cut(tenant.Nodes.Names()...))
	h.Throughout(cutLength, "the nodes to be held", tenant.serving(0))
	h.Now(managers(0))

	h.Must(tenant.Nodes.Heal(tenant.Nodes.Names()...))
	h.Eventually("the controller manager to run again", managers(1), h.proberSees("healthy"))
	expectNoLoss(h.T, client)

	// So the controller manager was able to do the harm, and is again.
	h.Must(tenant.Nodes.Kill("node-1"))
	h.Eventually("a dead node to be marked", tenant.serving(1))
}

func startTenant(h fixture) fixture {
	ctx := starting(h.T)
	cluster, err := h.Cluster.Lab().StartCluster(ctx, tenantName, lab.ClusterOptions{
		APIServerBinary: labtest.Program(h.T, "kube-apiserver"), Scheduler: true,
	})
	h.Must(err)
	addr, err := machine.Forward(ctx, netip.MustParseAddrPort(cluster.Addr()))
	h.Must(err)
	probe, err := host.ProbeCredentials(ctx, cluster)
	h.Must(err)
	for _, secret := range []*corev1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-controller-manager"},
		Data:       map[string][]byte{"kubeconfig": realnodes.Via(cluster.Admin, addr).Kubeconfig(), "ca.crt": cluster.Admin.CA},
	}, {
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"holdfast.dev/tenant": tenantName}},
		Data:       map[string][]byte{"kubeconfig": realnodes.Via(probe, addr).Kubeconfig()},
	}} {
		_, err := h.Cluster.Client.CoreV1().Secrets(tenantName).Create(ctx, secret, metav1.CreateOptions{})
		h.Must(err)
	}
	image, err := realnodes.StockImage(ctx, "kube-controller-manager")
	h.Must(err)
	h.Apply(labtest.ReadFile(h, "testdata/tenant.yaml"), image)

	nodes, err := realnodes.Start(ctx, cluster, lab.NodeOptions{Count: 2, LeaseDurationSeconds: leaseDurationSeconds})
	h.Must(err)
	return newFixture(h.T, cluster, nodes)
}

// proberSees asks as an operator would.
func (r fixture) proberSees(state string) labtest.Check {
	return labtest.CLI{Test: r, Kubeconfig: r.Cluster.KubeconfigPath()}.Says("status", labtest.AnyCode, "^tenant +tenant +"+state)
}
