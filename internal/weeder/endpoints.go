package weeder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
)

// forbiddenRetry is the wait after RBAC has refused both kinds of endpoints.
const forbiddenRetry = 5 * time.Second

// endpointSet is what is kept of an EndpointSlice, or of an Endpoints object.
type endpointSet struct {
	metav1.ObjectMeta
	service types.NamespacedName
	ready   bool
	// written is the time of its last write. Its readiness is at least that old.
	written time.Time
}

func newEndpointSet(m *metav1.ObjectMeta, service string, ready bool) *endpointSet {
	set := &endpointSet{ObjectMeta: identity(m), service: types.NamespacedName{Namespace: m.Namespace, Name: service}, ready: ready, written: m.CreationTimestamp.Time}
	for _, entry := range m.ManagedFields {
		if entry.Time != nil && entry.Time.After(set.written) {
			set.written = entry.Time.Time
		}
	}
	return set
}

// watchEndpoints keeps w.services current until ctx ends. Gardener grants either
// EndpointSlices or Endpoints, and an upgrade swaps them under a running weeder.
func (w *Weeder) watchEndpoints(ctx context.Context) {
	log := klog.FromContext(ctx)
	for {
		slicesErr := w.watchUntilForbidden(ctx, w.sliceInformers)
		if ctx.Err() != nil {
			return
		}
		log.V(1).Info("Trying Endpoints", "because", slicesErr.Error())
		endpointsErr := w.watchUntilForbidden(ctx, w.endpointsInformers)
		if ctx.Err() != nil {
			return
		}
		w.metrics.endpointErrors.Inc()
		log.Error(fmt.Errorf("%w; %w", slicesErr, endpointsErr), "Cannot watch EndpointSlices or Endpoints, so no pod is deleted")
		if worker.Sleep(ctx, forbiddenRetry) != nil {
			return
		}
	}
}

func (w *Weeder) sliceInformers(opts informer.Options[*endpointSet]) []informer.Runner {
	selector := fmt.Sprintf("%s in (%s)", discoveryv1.LabelServiceName, strings.Join(w.cfg.Services(), ","))
	source := informer.Source(w.discovery.EndpointSlices(metav1.NamespaceAll), selector, "")
	return []informer.Runner{informer.New(source, &discoveryv1.EndpointSlice{}, func(s *discoveryv1.EndpointSlice) *endpointSet {
		// The API says that an endpoint of unknown readiness is ready.
		ready := slices.ContainsFunc(s.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
		return newEndpointSet(&s.ObjectMeta, s.Labels[discoveryv1.LabelServiceName], ready)
	}, opts)}
}

// endpointsInformers has one for each name, which is all that a field selector takes.
//
//nolint:staticcheck // Endpoints are deprecated, but older Gardeners grant nothing else.
func (w *Weeder) endpointsInformers(opts informer.Options[*endpointSet]) (informers []informer.Runner) {
	for _, name := range w.cfg.Services() {
		source := informer.Source(w.core.Endpoints(metav1.NamespaceAll), "", fields.OneTermEqualSelector(metav1.ObjectNameField, name).String())
		informers = append(informers, informer.New(source, &corev1.Endpoints{}, func(e *corev1.Endpoints) *endpointSet {
			return newEndpointSet(&e.ObjectMeta, name, slices.ContainsFunc(e.Subsets, func(s corev1.EndpointSubset) bool { return len(s.Addresses) > 0 }))
		}, opts))
	}
	return informers
}

// watchUntilForbidden runs informers until RBAC refuses one or ctx ends, and returns the cause.
func (w *Weeder) watchUntilForbidden(ctx context.Context, newInformers func(informer.Options[*endpointSet]) []informer.Runner) error {
	defer w.services.setListed(false)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	informers := newInformers(informer.Options[*endpointSet]{
		Changed: func(c informer.Change[*endpointSet]) { w.endpointsChanged(ctx, c) },
		Failed: func(ctx context.Context, r *cache.Reflector, err error) {
			if apierrors.IsForbidden(err) {
				cancel(err)
				return
			}
			w.metrics.endpointErrors.Inc()
			cache.DefaultWatchErrorHandler(ctx, r, err)
		},
	})
	informer.RunAll(ctx, informers, func() {
		klog.FromContext(ctx).Info("Watching the Services", "names", w.cfg.Services())
		w.services.setListed(true)
	})
	return context.Cause(ctx)
}

func (w *Weeder) endpointsChanged(ctx context.Context, c informer.Change[*endpointSet]) {
	if c.Old != nil && (c.New == nil || c.Old.service != c.New.service) {
		w.services.remove(c.Old)
	}
	switch set, now := c.New, time.Now(); {
	case set == nil:
	case !set.ready:
		w.services.remove(set)
	case c.Initial && set.written.Before(now):
		// It may have recovered while no weeder ran, or under one that did not
		// finish the window.
		w.services.add(set, set.written)
	case w.services.add(set, now):
		w.metrics.recoveries.WithLabelValues(set.service.Name).Inc()
		klog.FromContext(ctx).Info("A Service has recovered", "namespace", set.Namespace, "service", set.service.Name)
	}
}
