package player

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const latencyInterval = 500 * time.Millisecond

// Slowest returns the longest that a read through the API server and etcd has taken during
// [Cluster.Play], while both were up. It shows whether the machine has kept up.
func (c *Cluster) Slowest() time.Duration {
	c.latency.mu.Lock()
	defer c.latency.mu.Unlock()
	return c.latency.slowest
}

type latency struct {
	mu sync.Mutex
	// upSince is zero while a server is stopped.
	upSince time.Time
	slowest time.Duration
}

func (l *latency) run(ctx context.Context, cluster *lab.Cluster) {
	// The time counts from when the request was due, so that a stall of this process shows too.
	for due := time.Now(); lab.Sleep(ctx, time.Until(due)); due = time.Now().Add(latencyInterval) {
		_, _ = cluster.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{}) // Only its time matters.
		l.mu.Lock()
		if !l.upSince.IsZero() && due.After(l.upSince) {
			l.slowest = max(l.slowest, time.Since(due))
		}
		l.mu.Unlock()
	}
}

func (l *latency) pause() { l.setUpSince(time.Time{}) }

func (l *latency) resume() { l.setUpSince(time.Now()) }

func (l *latency) setUpSince(t time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.upSince = t
}

func (l *latency) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slowest = 0
}
