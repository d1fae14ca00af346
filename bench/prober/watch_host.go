package main

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

// managerPods follows the pods of the shoots' controller managers.
type managerPods struct {
	mu        sync.Mutex
	live      map[types.UID]string // to the namespace
	deletedAt map[string]time.Time // of the last pod, by namespace
}

func newManagerPods() *managerPods {
	return &managerPods{live: map[types.UID]string{}, deletedAt: map[string]time.Time{}}
}

func watchManagerPods(ctx context.Context, c *lab.Cluster) (*managerPods, error) {
	p := newManagerPods()
	return p, watch(ctx, c, informer.Source(c.Client.CoreV1().Pods(""), "", ""), &corev1.Pod{}, p.observe)
}

func (p *managerPods) observe(pod *corev1.Pod, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !strings.HasPrefix(pod.Name, host.ControllerManager):
	case pod.DeletionTimestamp == nil:
		p.live[pod.UID] = pod.Namespace
	case p.live[pod.UID] != "":
		delete(p.live, pod.UID)
		p.deletedAt[pod.Namespace] = now
	}
}

// running returns the number of pods that have not been deleted.
func (p *managerPods) running() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.live)
}

// stopped returns, for each shoot that has no pod left, when its last was deleted. A pod that
// was replaced stopped nothing.
func (p *managerPods) stopped() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	stopped := maps.Clone(p.deletedAt)
	for _, namespace := range p.live {
		delete(stopped, namespace)
	}
	return slices.Collect(maps.Values(stopped))
}

// leaseWatch counts how often the prober went without renewing its Lease for so long that it had
// to stop leading. By client-go's usual timings, that is two thirds of the Lease's duration.
type leaseWatch struct {
	mu        sync.Mutex
	renewedAt time.Time
	deadline  time.Duration
	lapses    int
}

func watchLease(ctx context.Context, c *lab.Cluster) (*leaseWatch, error) {
	w := new(leaseWatch)
	source := informer.Source(c.Client.CoordinationV1().Leases(seed.Namespace), "", "metadata.name="+seed.ElectionLease)
	return w, watch(ctx, c, source, &coordinationv1.Lease{}, w.observe)
}

func (w *leaseWatch) observe(lease *coordinationv1.Lease, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lapses = w.lapsesAt(now)
	w.renewedAt, w.deadline = now, time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second*2/3
}

func (w *leaseWatch) lapsesAt(now time.Time) int {
	if !w.renewedAt.IsZero() && now.Sub(w.renewedAt) > w.deadline {
		return w.lapses + 1
	}
	return w.lapses
}

func (w *leaseWatch) lost() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lapsesAt(time.Now())
}
