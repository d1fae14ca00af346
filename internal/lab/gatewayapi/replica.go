package gatewayapi

import (
	"context"
	"net/netip"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The names in deploy/gateway/gateway.yaml.
const (
	ClassName = "holdfast"
	Namespace = "holdfast-system"
	account   = "holdfast-gateway"
)

// A Replica is a running `holdfast gateway`.
type Replica struct {
	*lab.Process
	health, metrics netip.AddrPort
}

// Start starts a replica with no more rights than an operator is told to give it,
// and returns when it is ready. The cluster needs the CRD of GatewayClass. Outside a
// network namespace, args must keep the listeners on loopback.
func Start(ctx context.Context, cluster *lab.Cluster, binary, name string, args ...string) (*Replica, error) {
	if err := applyFile(ctx, cluster, "github.com/holdfast-k8s/holdfast", "deploy/gateway/gateway.yaml"); err != nil {
		return nil, err
	}
	credentials, err := cluster.ServiceAccount(ctx, Namespace, account)
	if err != nil {
		return nil, err
	}
	l := cluster.Lab()
	kubeconfig, err := l.WriteFile(name+".kubeconfig", credentials.Kubeconfig())
	if err != nil {
		return nil, err
	}
	r := new(Replica)
	for _, addr := range []*netip.AddrPort{&r.health, &r.metrics} {
		if *addr, err = l.FreeAddr(); err != nil {
			return nil, err
		}
	}
	r.Process, err = l.Start(name, binary, append([]string{
		"gateway",
		"--kubeconfig=" + kubeconfig,
		"--leader-election-namespace=" + Namespace,
		"--health-bind-addr=" + r.health.String(),
		"--metrics-bind-addr=" + r.metrics.String(),
	}, args...)...)
	if err != nil {
		return nil, err
	}
	return r, r.Await(ctx, name+" to be ready", r.Ready)
}

// Ready returns nil if the replica's readiness check passes.
func (r *Replica) Ready(ctx context.Context) error {
	_, err := lab.Get(ctx, "http://"+r.health.String()+"/readyz")
	return err
}

// Metrics returns the replica's metrics, as text.
func (r *Replica) Metrics(ctx context.Context) (string, error) {
	return lab.Get(ctx, "http://"+r.metrics.String()+"/metrics")
}
