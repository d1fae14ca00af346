package weeder

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/holdfast-k8s/holdfast/internal/kube/events"
	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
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

// isFinal reports whether nothing is left to do about this version of the pod.
func (a attempt) isFinal(p *pod) bool {
	return a.result == deleted || a.result == observed || a.result == skipped && a.version == p.ResourceVersion
}

// deleteCrashingPods deletes the crash-looping pods that depend on a Service, until ctx ends.
func (w *Weeder) deleteCrashingPods(ctx context.Context, service types.NamespacedName) {
	ctx = klog.NewContext(ctx, klog.FromContext(ctx).WithValues("namespace", service.Namespace, "service", service.Name))
	var caches []*informer.Informer[*pod] // one for each selector
	attempts := map[types.UID]attempt{}
	queue := worker.New(worker.Options{Workers: 1, FirstRetry: firstRetry, LastRetry: lastRetry}, func(ctx context.Context, name cache.ObjectName) error {
		for _, pods := range caches {
			if p, found := pods.Get(name); found && p.crashing != "" && !attempts[p.UID].isFinal(p) {
				result, err := w.delete(ctx, p)
				if err == nil || ctx.Err() == nil { // A window that closes is no failure.
					w.report(ctx, service.Name, p, result, err, attempts[p.UID].result == failed)
				}
				if attempts[p.UID] = (attempt{p.ResourceVersion, result}); err != nil {
					return err
				}
			}
		}
		return nil
	})

	var wg sync.WaitGroup
	defer wg.Wait()
	for _, selector := range w.cfg.Selectors[service.Name] {
		pods := informer.New(informer.Source(w.core.Pods(service.Namespace), selector.String(), ""), &corev1.Pod{}, newPod, informer.Options[*pod]{
			Changed: func(c informer.Change[*pod]) {
				if c.New != nil && c.New.crashing != "" {
					queue.Add(cache.MetaObjectToName(c.New))
				}
			},
			Failed: func(ctx context.Context, r *cache.Reflector, err error) {
				if ctx.Err() == nil {
					w.metrics.podErrors.Inc()
					cache.DefaultWatchErrorHandler(ctx, r, err)
				}
			},
		})
		caches = append(caches, pods)
		wg.Go(func() { pods.Run(ctx) })
	}
	queue.Run(ctx)
}

// report counts every attempt, but logs and records only a pod's first failure.
func (w *Weeder) report(ctx context.Context, service string, p *pod, r result, err error, failedBefore bool) {
	w.metrics.deletions.WithLabelValues(service, string(r)).Inc()

	log := klog.FromContext(ctx).WithValues("pod", p.Name, "container", p.crashing)
	event := func(eventType, reason, message string) {
		about := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: p.Namespace, Name: p.Name, UID: p.UID}
		w.events.Send(events.Event{About: about, Type: eventType, Reason: reason, Message: message})
	}
	why := fmt.Sprintf("pod %s/%s, whose container %s was in CrashLoopBackOff after Service %s had recovered", p.Namespace, p.Name, p.crashing, service)
	switch {
	case r == deleted:
		log.Info("Deleted a pod")
		event(corev1.EventTypeNormal, "Weeded", "Deleted "+why)
	case r == observed:
		log.Info("Would have deleted a pod")
		event(corev1.EventTypeNormal, "ObservedWeeded", "Would have deleted "+why)
	case r == skipped:
		log.V(1).Info("Spared a pod that has changed since it was seen")
	case !failedBefore:
		log.Error(err, "Cannot delete a pod")
		event(corev1.EventTypeWarning, "WeedingFailed", fmt.Sprintf("Cannot delete %s: %.500s", why, err))
	}
}

// delete is conditional on the exact version that was seen. Since then the pod may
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
		return skipped, nil
	default:
		return failed, err
	}
}
