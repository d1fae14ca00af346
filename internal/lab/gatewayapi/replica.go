package gatewayapi

import (
	"context"
	"path/filepath"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The names in deploy/gateway/gateway.yaml.
const (
	ClassName = "holdfast"
	Namespace = "holdfast-system"
	account   = "holdfast-gateway"
)

// Start starts a replica with no more permissions than an operator is told to give it,
// and returns when it is ready. The cluster needs the CRD of GatewayClass. Outside a
// network namespace, args must keep the listeners on loopback.
func Start(ctx context.Context, cluster *lab.Cluster, binary, name string, args ...string) (*lab.Replica, error) {
	if err := cluster.ApplyModuleFile(ctx, lab.Module, "deploy/gateway/gateway.yaml"); err != nil {
		return nil, err
	}
	credentials, err := cluster.ServiceAccount(ctx, Namespace, account)
	if err != nil {
		return nil, err
	}
	return cluster.Lab().StartReplica(ctx, name, Part(cluster, binary, credentials, args...))
}

// Part says how to run a replica. It saves its table in the lab's directory.
func Part(cluster *lab.Cluster, binary string, credentials lab.Credentials, args ...string) lab.Part {
	args = append([]string{"--state-dir=" + filepath.Join(cluster.Lab().Dir(), "gateway")}, args...)
	return lab.Part{Binary: binary, Command: "gateway", Credentials: credentials, Namespace: Namespace, Args: args}
}
