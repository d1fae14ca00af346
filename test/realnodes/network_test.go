package realnodes

import (
	"context"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
	"github.com/holdfast-k8s/holdfast/internal/lab/web"
)

// TestRealNetwork has the faults that only real nodes have, as their pods see them.
func TestRealNetwork(t *testing.T) {
	labtest.NeedNamespace(t)
	t.Parallel()
	r := startFixture(t, realnodes.Real, 3)
	nodes := r.Nodes.(*realnodes.Nodes)
	from := func(node, addr, want string) labtest.Check { return r.podDials(r.pod(node), addr, want) }
	const apiServer = "kubernetes.default.svc.cluster.local:443"

	r.Must(nodes.CutClients(realnodes.Refusal, []realnodes.Client{realnodes.Pods}, "node-0"))
	r.Must(nodes.CutClients(realnodes.Silence, []realnodes.Client{realnodes.Pods}, "node-1"))
	r.Must(nodes.Cut("node-2"))
	r.Eventually("only the pods, or only the kubelet, to be cut off",
		from("node-0", apiServer, refused), from("node-1", apiServer, silent), from("node-2", apiServer, answered),
		r.renewing("node-0", true), r.renewing("node-1", true), r.renewing("node-2", false))
	r.Must(nodes.Heal(nodes.Names()...))

	r.Must(nodes.CutClients(realnodes.Silence, []realnodes.Client{realnodes.KubeProxies}, "node-0"))
	r.Must(nodes.CutClients(realnodes.Refusal, []realnodes.Client{realnodes.KubeProxies}, "node-1"))
	added := r.addService()
	r.Eventually("a connected kube-proxy to learn of a Service", from("node-2", added, answered))
	r.Throughout(aWhile, "the others to keep their old rules", labtest.All(
		not(from("node-0", added, answered)), not(from("node-1", added, answered)),
		from("node-0", apiServer, answered), from("node-1", "web.default.svc.cluster.local:80", answered), r.renewing("node-0", true)))
	r.Must(nodes.Heal(nodes.Names()...))
	r.Eventually("them to catch up", from("node-0", added, answered), from("node-1", added, answered))

	pod0, pod1 := podAddr(r.pod("node-0")), podAddr(r.pod("node-1"))
	r.Must(nodes.Partition("node-0"))
	r.Eventually("a partition",
		from("node-0", pod1, silent), from("node-1", pod0, silent), from("node-1", r.kubeletAddr("node-0"), silent),
		from("node-2", pod1, answered), r.renewing("node-0", true))
	r.Must(nodes.Heal("node-0"))

	controlPlane := new(net.Dialer).DialContext
	r.Must(nodes.Isolate("node-0"))
	r.Eventually("the control plane alone to lose the node",
		labtest.Dials(controlPlane, pod0, silent), labtest.Dials(controlPlane, r.kubeletAddr("node-0"), silent), r.renewing("node-0", false),
		labtest.Dials(controlPlane, pod1, answered), from("node-1", pod0, answered), r.dials(pod0, answered))
	r.Must(nodes.Heal("node-0"))
	r.Eventually("the node to return", labtest.Dials(controlPlane, pod0, answered), r.renewing("node-0", true))
}

func not(c labtest.Check) labtest.Check {
	return func(ctx context.Context) error { return labtest.Expect(nil, c(ctx) != nil, "it has succeeded") }
}

// podDials has a web pod make the connection.
func (r fixture) podDials(pod *corev1.Pod, addr, want string) labtest.Check {
	return func(ctx context.Context) error {
		got, err := r.get(ctx, "http://"+podAddr(pod)+"/dial/"+addr)
		return labtest.Expect(err, got == want, "from %s, %s is %s, and not %s", pod.Spec.NodeName, addr, got, want)
	}
}

// addService returns the address of one more Service of the web pods.
func (r fixture) addService() string {
	service, err := r.Cluster.Client.CoreV1().Services(metav1.NamespaceDefault).Create(r.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "added"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": web.Name}, Ports: []corev1.ServicePort{{Port: 8080}}},
	}, metav1.CreateOptions{})
	r.Must(err)
	return net.JoinHostPort(service.Spec.ClusterIP, "8080")
}
