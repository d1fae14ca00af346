package gateway

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/gateway/graph"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// podReaders is how many pods are read at once.
const podReaders = 4

// newPodReader returns the queue of the pods that the graph has asked for.
func (c *cluster) newPodReader() *worker.Queue[types.NamespacedName] {
	var refused sync.Once
	return worker.New(worker.Options{Workers: podReaders, FirstRetry: firstRetry, LastRetry: lastRetry},
		func(ctx context.Context, name types.NamespacedName) error {
			pod, ref := new(corev1.Pod), graph.Ref{Kind: graph.KindPod, NamespacedName: name}
			switch err := c.pods.Get().Namespace(name.Namespace).Resource("pods").Name(name.Name).Timeout(requestTimeout).Do(ctx).Into(pod); {
			case err == nil:
				c.changes.add(ref, graph.Trim(pod))
			case apierrors.IsNotFound(err):
				c.changes.add(ref, nil)
			case apierrors.IsForbidden(err):
				refused.Do(func() { klog.FromContext(ctx).Error(err, "Cannot read pods; going by their endpoints' history alone") })
			default:
				return err
			}
			return nil
		})
}
