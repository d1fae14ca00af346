package gateway

import (
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestWithNoFlags(t *testing.T) {
	t.Parallel()
	s := newRig(t).newSite(t)
	_, err := s.cluster.Lab().Start("gateway", "env", "KUBECONFIG="+s.cluster.KubeconfigPath(), labtest.Holdfast(t), "gateway")
	labtest.Must(t, err)

	b := newBackend(t)
	s.apply("Service", "web", `spec: {ports: [{port: 80}]}`)
	s.endpoints(b)
	s.apply("GatewayClass", "any-name", `spec: {controllerName: holdfast.dev/gateway}`)
	// No other test has this port, on any address of the namespace.
	s.apply("Gateway", "main", `spec: {gatewayClassName: any-name, listeners: [{name: only, protocol: HTTP, port: 7000}]}`)
	s.route("web", "/")
	for _, host := range []string{"127.0.0.1", newAddress().String()} {
		awaitAnswers(t, "http://"+host+":7000", b)
	}
}
