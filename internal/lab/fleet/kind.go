package fleet

import (
	"context"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Simulated is Start as a [lab.NodeKind].
func Simulated(ctx context.Context, cluster *lab.Cluster, opts lab.NodeOptions) (lab.Nodes, error) {
	return Start(ctx, cluster, Options{Count: opts.Count, Zones: opts.Zones, LeaseDurationSeconds: opts.LeaseDurationSeconds})
}
