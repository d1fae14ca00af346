package fleet

import (
	"context"
	"net/netip"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// StartOutside starts a fleet as it would be outside a network namespace.
func StartOutside(ctx context.Context, cluster *lab.Cluster, opts Options) (*Fleet, error) {
	return start(ctx, cluster, opts, false)
}

// WatchBackoff returns the waits of a watch that is refused again and again.
func WatchBackoff(renewal time.Duration) func() time.Duration { return newWatch(renewal).backoff }

// PodAddresses returns the addresses that a new fleet's pods would get in a namespace.
func PodAddresses(l *lab.Lab) func() (netip.Addr, error) { return newNetwork(l, true).pod }
