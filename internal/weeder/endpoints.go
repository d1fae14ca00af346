package weeder

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// refusalWait passes when both kinds of endpoints have been refused.
const refusalWait = 5 * time.Second

// share is what is kept of an EndpointSlice, or of an Endpoints object.
type share struct {
	metav1.ObjectMeta
	service types.NamespacedName
	ready   bool
	// written is its last change. It has been as it is since then at least.
	written time.Time
}

func newShare(m *metav1.ObjectMeta, service string, ready bool) *share {
	sh := &share{ObjectMeta: identity(m), service: types.NamespacedName{Namespace: m.Namespace, Name: service}, ready: ready, written: m.CreationTimestamp.Time}
	for _, entry := range m.ManagedFields {
		if entry.Time != nil && entry.Time.After(sh.written) {
			sh.written = entry.Time.Time
		}
	}
	return sh
}

// watchEndpoints keeps w.services current until ctx ends. Gardener grants either
// EndpointSlices or Endpoints, and an upgrade swaps them under a running weeder.
func (w *Weeder) watchEndpoints(ctx context.Context) {
	log := klog.FromContext(ctx)
	for {
		slicesErr := w.follow(ctx, w.sliceInformer())
		if ctx.Err() != nil {
			return
		}
		log.V(1).Info("Trying Endpoints", "because", slicesErr.Error())
		endpointsErr := w.follow(ctx, w.endpointsInformers()...)
		if ctx.Err() != nil {
			return
		}
		w.metrics.endpointErrors.Inc()
		log.Error(fmt.Errorf("%w; %w", slicesErr, endpointsErr), "Cannot watch EndpointSlices or Endpoints, so no pod is deleted")
		select {
		case <-time.After(refusalWait):
		case <-ctx.Done():
			return
		}
	}
}

func (w *Weeder) sliceInformer() cache.SharedIndexInformer {
	source := cache.NewFilteredListWatchFromClient(w.discovery.RESTClient(), "endpointslices", metav1.NamespaceAll, func(o *metav1.ListOptions) {
		o.LabelSelector = fmt.Sprintf("%s in (%s)", discoveryv1.LabelServiceName, strings.Join(w.cfg.Services(), ","))
	})
	return newInformer(source, &discoveryv1.EndpointSlice{}, func(s *discoveryv1.EndpointSlice) *share {
		// The API says that an endpoint of unknown readiness is ready.
		ready := slices.ContainsFunc(s.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
		return newShare(&s.ObjectMeta, s.Labels[discoveryv1.LabelServiceName], ready)
	})
}

// endpointsInformers has one for each name, which is all that a field selector takes.
//
//nolint:staticcheck // Endpoints are deprecated, but older Gardeners grant nothing else.
func (w *Weeder) endpointsInformers() (informers []cache.SharedIndexInformer) {
	for _, name := range w.cfg.Services() {
		source := cache.NewListWatchFromClient(w.core.RESTClient(), "endpoints", metav1.NamespaceAll, fields.OneTermEqualSelector(metav1.ObjectNameField, name))
		informers = append(informers, newInformer(source, &corev1.Endpoints{}, func(e *corev1.Endpoints) *share {
			return newShare(&e.ObjectMeta, name, slices.ContainsFunc(e.Subsets, func(s corev1.EndpointSubset) bool { return len(s.Addresses) > 0 }))
		}))
	}
	return informers
}

// follow runs the informers until one is refused, or ctx ends, and says which.
func (w *Weeder) follow(ctx context.Context, informers ...cache.SharedIndexInformer) error {
	defer w.services.setListed(false)
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, refused := context.WithCancelCause(ctx)
	defer refused(nil)

	var synced []cache.DoneChecker
	for _, informer := range informers {
		utilruntime.Must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			if apierrors.IsForbidden(err) {
				refused(err)
				return
			}
			w.metrics.endpointErrors.Inc()
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}))
		handler, err := informer.AddEventHandler(w.shareHandler(ctx))
		utilruntime.Must(err) // only a stopped informer refuses
		synced = append(synced, handler.HasSyncedChecker())
		wg.Go(func() { informer.RunWithContext(ctx) })
	}
	if cache.WaitFor(ctx, "", synced...) {
		klog.FromContext(ctx).Info("Watching the Services", "names", w.cfg.Services())
		w.services.setListed(true)
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (w *Weeder) shareHandler(ctx context.Context) cache.ResourceEventHandler {
	note := func(sh *share, found bool) {
		switch now := time.Now(); {
		case !sh.ready:
			w.services.remove(sh)
		case found && sh.written.Before(now):
			// It may have recovered while no weeder ran, or under one that did not
			// finish the window.
			w.services.add(sh, sh.written)
		case w.services.add(sh, now):
			w.metrics.recoveries.WithLabelValues(sh.service.Name).Inc()
			klog.FromContext(ctx).Info("A Service has recovered", "namespace", sh.Namespace, "service", sh.service.Name)
		}
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(o any, found bool) { note(o.(*share), found) },
		UpdateFunc: func(before, after any) {
			if before.(*share).service != after.(*share).service {
				w.services.remove(before.(*share))
			}
			note(after.(*share), false)
		},
		DeleteFunc: func(o any) {
			if missed, ok := o.(cache.DeletedFinalStateUnknown); ok {
				o = missed.Obj
			}
			if sh, ok := o.(*share); ok {
				w.services.remove(sh)
			}
		},
	}
}
