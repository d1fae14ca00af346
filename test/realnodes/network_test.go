package realnodes

import (
	"context"
	"errors"
	"fmt"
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
	r := startRig(t, realnodes.Real, 3)
	nodes := r.nodes.(*realnodes.Nodes)
	from := func(node, addr, want string) check { return r.podDials(r.pod(t, node), addr, want) }
	expect := func(what string, checks ...check) {
		t.Helper()
		labtest.Eventually(t, what, all(checks...))
	}
	const apiServer = "kubernetes.default.svc.cluster.local:443"

	labtest.Must(t, nodes.CutClients(realnodes.Refusal, []realnodes.Client{realnodes.Pods}, "node-0"))
	labtest.Must(t, nodes.CutClients(realnodes.Silence, []realnodes.Client{realnodes.Pods}, "node-1"))
	labtest.Must(t, nodes.Cut("node-2"))
	expect("only the pods, or only the kubelet, to be cut off",
		from("node-0", apiServer, refused), from("node-1", apiServer, silent), from("node-2", apiServer, answered),
		r.renewing("node-0", true), r.renewing("node-1", true), r.renewing("node-2", false))
	labtest.Must(t, nodes.Heal(nodes.Names()...))

	labtest.Must(t, nodes.CutClients(realnodes.Silence, []realnodes.Client{realnodes.KubeProxies}, "node-0"))
	labtest.Must(t, nodes.CutClients(realnodes.Refusal, []realnodes.Client{realnodes.KubeProxies}, "node-1"))
	added := r.addService(t)
	expect("a connected kube-proxy to learn of a Service", from("node-2", added, answered))
	labtest.Throughout(t, aWhile, "the others to keep their old rules", all(
		not(from("node-0", added, answered)), not(from("node-1", added, answered)),
		from("node-0", apiServer, answered), from("node-1", "web.default.svc.cluster.local:80", answered), r.renewing("node-0", true)))
	labtest.Must(t, nodes.Heal(nodes.Names()...))
	expect("them to catch up", from("node-0", added, answered), from("node-1", added, answered))

	pod0, pod1 := podAddr(r.pod(t, "node-0")), podAddr(r.pod(t, "node-1"))
	labtest.Must(t, nodes.Partition("node-0"))
	expect("a partition",
		from("node-0", pod1, silent), from("node-1", pod0, silent), from("node-1", r.kubeletAddr(t, "node-0"), silent),
		from("node-2", pod1, answered), r.renewing("node-0", true))
	labtest.Must(t, nodes.Heal("node-0"))

	controlPlane := new(net.Dialer).DialContext
	labtest.Must(t, nodes.Isolate("node-0"))
	expect("the control plane alone to lose the node",
		dials(controlPlane, pod0, silent), dials(controlPlane, r.kubeletAddr(t, "node-0"), silent), r.renewing("node-0", false),
		dials(controlPlane, pod1, answered), from("node-1", pod0, answered), r.dials(pod0, answered))
	labtest.Must(t, nodes.Heal("node-0"))
	expect("the node to return", dials(controlPlane, pod0, answered), r.renewing("node-0", true))
}

func not(c check) check {
	return func(ctx context.Context) error {
		if c(ctx) == nil {
			return errors.New("what should have failed has succeeded")
		}
		return nil
	}
}

// podDials has a web pod make the connection.
func (r rig) podDials(pod *corev1.Pod, addr, want string) check {
	return func(ctx context.Context) error {
		got, err := r.get(ctx, "http://"+podAddr(pod)+"/dial/"+addr)
		if err == nil && got != want {
			return fmt.Errorf("from %s, %s is %s, and not %s", pod.Spec.NodeName, addr, got, want)
		}
		return err
	}
}

// addService returns the address of one more Service of the web pods.
func (r rig) addService(t *testing.T) string {
	service, err := r.Client.CoreV1().Services(metav1.NamespaceDefault).Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "added"},
		Spec:       corev1.ServiceSpec{Selector: map[string]string{"app": web.Name}, Ports: []corev1.ServicePort{{Port: 8080}}},
	}, metav1.CreateOptions{})
	labtest.Must(t, err)
	return net.JoinHostPort(service.Spec.ClusterIP, "8080")
}
