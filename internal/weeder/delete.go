package weeder

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	deleteTimeout         = 30 * time.Second
	firstRetry, lastRetry = 500 * time.Millisecond, 15 * time.Second
)

// attempt is the last try to delete a pod.
type attempt struct {
	version string
	result  result
}

// settles reports whether nothing is left to do about this version of the pod.
func (a attempt) settles(p *pod) bool {
	return a.result == deleted || a.result == observed || a.result == spared && a.version == p.ResourceVersion
}

// sweep deletes the crash-looping pods that depend on a Service, until ctx ends.
func (w *Weeder) sweep(ctx context.Context, service types.NamespacedName) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("namespace", service.Namespace, "service", service.Name))
	var wg sync.WaitGroup
	defer wg.Wait()
	changed := make(chan struct{}, 1)
	var stores []cache.Store
	for _, selector := range w.cfg.Selectors[service.Name] {
		informer := w.podInformer(service.Namespace, selector, changed)
		stores = append(stores, informer.GetStore())
		wg.Go(func() { informer.RunWithContext(ctx) })
	}

	attempts := map[types.UID]attempt{}
	for retry := firstRetry; ctx.Err() == nil; {
		failures := false
		for _, store := range stores {
			for _, o := range store.List() {
				if p := o.(*pod); p.crashing != "" && !attempts[p.UID].settles(p) {
					result := w.weed(ctx, service.Name, p, attempts[p.UID].result == failed)
					attempts[p.UID], failures = attempt{p.ResourceVersion, result}, failures || result == failed
				}
			}
		}

		var again <-chan time.Time
		if failures {
			again, retry = time.After(retry), min(2*retry, lastRetry)
		}
		select {
		case <-changed:
		case <-again:
		case <-ctx.Done():
		}
	}
}

// podInformer wakes changed whenever it sees a pod that is crash-looping.
func (w *Weeder) podInformer(namespace string, selector labels.Selector, changed chan<- struct{}) cache.SharedIndexInformer {
	source := cache.NewFilteredListWatchFromClient(w.core.RESTClient(), "pods", namespace, func(o *metav1.ListOptions) {
		o.LabelSelector = selector.String()
	})
	informer := newInformer(source, &corev1.Pod{}, newPod)
	utilruntime.Must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		if ctx.Err() == nil {
			w.metrics.podErrors.Inc()
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	}))
	seen := func(o any) {
		if o.(*pod).crashing != "" {
			wake(changed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, o any) { seen(o) }})
	utilruntime.Must(err) // only a stopped informer refuses
	return informer
}

// weed deletes a pod, and reports the result. A failure is told only once.
func (w *Weeder) weed(ctx context.Context, service string, p *pod, failedBefore bool) result {
	r, err := w.delete(ctx, p)
	if err != nil && ctx.Err() != nil {
		return failed // the window has closed, which is no fault
	}
	w.metrics.deletions.WithLabelValues(service, string(r)).Inc()

	log := klog.FromContext(ctx).WithValues("pod", p.Name, "container", p.crashing)
	about := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}
	why := fmt.Sprintf("pod %s/%s, whose container %s was in CrashLoopBackOff after Service %s had recovered", p.Namespace, p.Name, p.crashing, service)
	switch {
	case r == deleted:
		log.Info("Deleted a pod")
		w.events.Event(about, corev1.EventTypeNormal, "Weeded", "Deleted "+why)
	case r == observed:
		log.Info("Would have deleted a pod")
		w.events.Event(about, corev1.EventTypeNormal, "ObservedWeeded", "Would have deleted "+why)
	case r == spared:
		log.V(1).Info("Spared a pod that has changed since it was seen")
	case !failedBefore:
		log.Error(err, "Cannot delete a pod")
		w.events.Eventf(about, corev1.EventTypeWarning, "WeedingFailed", "Cannot delete %s: %.500s", why, err)
	}
	return r
}

// delete is conditional on the very version that was seen. Since then the pod may
// have started, or a StatefulSet may have made another of its name.
func (w *Weeder) delete(ctx context.Context, p *pod) (result, error) {
	if w.runtime.ObserveOnly {
		return observed, nil
	}
	// The request's own timeout starts after its wait for the rate limit.
	err := w.core.RESTClient().Delete().Namespace(p.Namespace).Resource("pods").Name(p.Name).Timeout(deleteTimeout).
		Body(&metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &p.UID, ResourceVersion: &p.ResourceVersion}}).
		Do(ctx).Error()
	switch {
	case err == nil:
		return deleted, nil
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		return spared, nil
	default:
		return failed, err
	}
}
