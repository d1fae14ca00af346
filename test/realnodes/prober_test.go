package realnodes

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"testing"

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
func testProber(t *testing.T, h rig) {
	tenant := startTenant(t, h)
	managers := func(want int) check {
		return h.pods(tenantName, "", want, func(pod corev1.Pod) bool { return want == 0 || pod.Status.Phase == corev1.PodRunning })
	}
	client, err := web.StartClientPod(starting(t), tenant.Cluster, tenant.nodes, "node-0")
	labtest.Must(t, err)

	labtest.Eventually(t, "the prober to see the tenant", h.proberSees(t, "healthy"))
	labtest.Must(t, tenant.nodes.Cut(tenant.nodes.Names()...))
	labtest.Throughout(t, outage, "the nodes to be held", all(tenant.notReady(), tenant.endpoints(2)))
	labtest.Must(t, managers(0)(t.Context()))

	labtest.Must(t, tenant.nodes.Heal(tenant.nodes.Names()...))
	labtest.Eventually(t, "the controller manager to run again", all(managers(1), h.proberSees(t, "healthy")))
	expectNoLoss(t, client)

	// So the controller manager was able to do the harm, and is again.
	labtest.Must(t, tenant.nodes.Kill("node-1"))
	labtest.Eventually(t, "a dead node to be marked", all(tenant.notReady("node-1"), tenant.endpoints(1)))
}

func startTenant(t *testing.T, h rig) rig {
	ctx := starting(t)
	cluster, err := h.Lab().StartCluster(ctx, tenantName, lab.ClusterOptions{
		APIServerBinary: labtest.Program(t, "kube-apiserver"), Scheduler: true,
	})
	labtest.Must(t, err)
	addr, err := machine.Forward(ctx, netip.MustParseAddrPort(cluster.Addr()))
	labtest.Must(t, err)
	probe, err := host.ProbeCredentials(ctx, cluster)
	labtest.Must(t, err)
	for _, secret := range []*corev1.Secret{{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-controller-manager"},
		Data:       map[string][]byte{"kubeconfig": realnodes.Via(cluster.Admin, addr).Kubeconfig(), "ca.crt": cluster.Admin.CA},
	}, {
		ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"holdfast.dev/tenant": tenantName}},
		Data:       map[string][]byte{"kubeconfig": realnodes.Via(probe, addr).Kubeconfig()},
	}} {
		_, err := h.Client.CoreV1().Secrets(tenantName).Create(ctx, secret, metav1.CreateOptions{})
		labtest.Must(t, err)
	}
	image, err := realnodes.StockImage(ctx, "kube-controller-manager")
	labtest.Must(t, err)
	labtest.Must(t, h.Apply(ctx, fmt.Appendf(nil, string(read(t, "testdata/tenant.yaml")), image)))

	nodes, err := realnodes.Start(ctx, cluster, lab.NodeOptions{Count: 2, LeaseDurationSeconds: leaseDurationSeconds})
	labtest.Must(t, err)
	return newRig(t, cluster, nodes)
}

// proberSees asks as an operator would.
func (r rig) proberSees(t *testing.T, state string) check {
	holdfast := labtest.Holdfast(t)
	return func(ctx context.Context) error {
		out, err := exec.CommandContext(ctx, holdfast, "status", "--kubeconfig="+r.KubeconfigPath()).CombinedOutput()
		if !regexp.MustCompile(`(?m)^tenant +tenant +` + state).Match(out) {
			return errors.Join(err, fmt.Errorf("holdfast status says:\n%s", out))
		}
		return nil
	}
}
