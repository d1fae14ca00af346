// Package gatewayapi prepares a lab's cluster for the gateway, and starts it there.
// It reads the Gateway API's CRDs from the module cache, so it needs the go command
// and a working directory in this module.
package gatewayapi

import (
	"context"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Resources are those of the Gateway API that the gateway reads.
var Resources = []string{"gatewayclasses", "gateways", "listenersets", "httproutes", "grpcroutes", "tlsroutes", "tcproutes", "referencegrants", "backendtlspolicies"}

// InstallCRDs installs the standard channel's definitions of some of the Resources.
func InstallCRDs(ctx context.Context, cluster *lab.Cluster, resources ...string) error {
	return InstallChannel(ctx, cluster, "standard", resources...)
}

// InstallChannel is InstallCRDs for the standard or the experimental channel.
func InstallChannel(ctx context.Context, cluster *lab.Cluster, channel string, resources ...string) error {
	for _, resource := range resources {
		if err := cluster.ApplyModuleFile(ctx, "sigs.k8s.io/gateway-api", "config/crd/"+channel+"/gateway.networking.k8s.io_"+resource+".yaml"); err != nil {
			return err
		}
	}
	return nil
}
