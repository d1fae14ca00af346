package gateway

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestWithNoFlags(t *testing.T) {
	t.Parallel()
	r := newRig(t).inNamespace(t)
	_, err := r.Cluster.Lab().Start("gateway", "env", "KUBECONFIG="+r.Cluster.KubeconfigPath(), labtest.Holdfast(t), "gateway")
	labtest.Must(t, err)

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
}
