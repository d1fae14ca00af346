// Package weeder deletes crash-looping pods when the Service that they depend on
// has recovered, so that they start again without waiting out their back-off.
package weeder

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryv1client "k8s.io/client-go/kubernetes/typed/discovery/v1"

	"github.com/holdfast-k8s/holdfast/internal/daemon"
	"github.com/holdfast-k8s/holdfast/internal/kube/events"
)

// LeaseName is dependency-watchdog's election lease. Sharing it means that the
// two never act at once during a rollout.
const LeaseName = "dwd-weeder-leader-election"

// Weeder follows the Services on every replica, and deletes pods on the leader.
type Weeder struct {
	cfg       Config
	runtime   daemon.Runtime
	core      corev1client.CoreV1Interface
	discovery discoveryv1client.DiscoveryV1Interface
	services  *services
	metrics   *metrics
	events    *events.Writer
}

// New returns a Weeder. It makes no request.
func New(cfg Config, runtime daemon.Runtime) (*Weeder, error) {
	core, coreErr := corev1client.NewForConfig(runtime.Cluster)
	discovery, discoveryErr := discoveryv1client.NewForConfig(runtime.Cluster)
	writer, writerErr := events.NewWriter(runtime.Cluster, "holdfast-weeder", runtime.Elector.Lease())
	if err := errors.Join(coreErr, discoveryErr, writerErr); err != nil {
		return nil, err
	}
	return &Weeder{cfg: cfg, runtime: runtime, core: core, discovery: discovery, events: writer, services: newServices(), metrics: newMetrics(cfg, runtime)}, nil
}

// Ready reports whether the Services are known.
func (w *Weeder) Ready() bool { return w.services.known() }

// Run returns when ctx has ended and no more pods will be deleted.
func (w *Weeder) Run(ctx context.Context) error {
	w.runtime.Elector.Run(ctx, w.run)
	return nil
}

func (w *Weeder) run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { w.events.Run(ctx) })
	wg.Go(func() { w.watchEndpoints(ctx) })

	windows := map[types.NamespacedName]context.CancelFunc{}
	for ctx.Err() == nil {
		leading, leadershipChanged := w.runtime.Elector.Leading()
		var open map[types.NamespacedName]time.Time
		if leading {
			open = w.services.recoveredAfter(time.Now().Add(-w.cfg.Window))
		}

		for service, stop := range windows {
			if _, ok := open[service]; !ok {
				stop()
				delete(windows, service)
			}
		}
		wait := w.cfg.Window
		for service, recovered := range open {
			wait = min(wait, time.Until(recovered.Add(w.cfg.Window)))
			if windows[service] == nil {
				window, stop := context.WithCancel(ctx)
				windows[service] = stop
				wg.Go(func() { w.deleteCrashingPods(window, service) })
			}
		}
		w.metrics.windows.Set(float64(len(windows)))

		select {
		case <-w.services.changed:
		case <-leadershipChanged:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}
