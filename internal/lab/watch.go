package lab

import (
	"context"

	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
)

// Watch caches whole objects until the lab closes, and returns once it has listed them.
func Watch[T informer.Object](ctx context.Context, c *Cluster, source cache.ListerWatcher, example T, opts informer.Options[T]) (*informer.Informer[T], error) {
	i := informer.New(source, example, func(obj T) T { return obj }, opts)
	if err := c.lab.GoLogged(c.Name+"-informers", i.Run); err != nil {
		return nil, err
	}
	select {
	case <-i.Synced():
	case <-ctx.Done():
	}
	return i, context.Cause(ctx)
}
