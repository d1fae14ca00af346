package cluster

import (
	"context"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// NewQueue returns a queue for one kind of the recommender's requests.
func NewQueue[K comparable](workers int, do func(context.Context, K) error) *worker.Queue[K] {
	return worker.New(worker.Options{Workers: workers, FirstRetry: 200 * time.Millisecond, LastRetry: 5 * time.Minute}, do)
}
