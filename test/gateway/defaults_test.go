package gateway

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestWithNoFlags(t *testing.T) {
	t.Parallel()
	r := newRig(t).inNamespace(t)
	home := t.TempDir()
	start := func(name string) *lab.Process {
		process, err := r.Cluster.Lab().Start(name, "env", "-i", "HOME="+home, "KUBECONFIG="+r.Cluster.KubeconfigPath(), labtest.Holdfast(t), "gateway")
		labtest.Must(t, err)
		return process
	}
	first := start("first")

	b := newBackend(t)
	r.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	r.endpoints(b)
	r.apply("GatewayClass", "any-name", `spec: {controllerName: holdfast.dev/gateway}`)
	// No other test has this port, on any address of the namespace.
	r.apply("Gateway", "main", `spec: {gatewayClassName: any-name, listeners: [{name: only, protocol: HTTP, port: 7000}]}`)
	r.route("web", "/")
	for _, host := range []string{"127.0.0.1", newAddress().String()} {
		awaitAnswers(t, "http://"+host+":7000", b)
	}

	r.Cluster.StopAPIServer()
	r.Stop(first)
	second := start("second")
	awaitAnswers(t, "http://127.0.0.1:7000", b)
	r.Stop(second)
}
