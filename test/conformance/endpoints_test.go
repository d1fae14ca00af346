package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// endpointsFirst lists pods only once each Deployment has its own, and the Ready ones are
// in their EndpointSlices.
//
// The suite takes a Ready pod for a ready endpoint. But the lab's pods start so fast
// that the EndpointSlice controller often finds its cache stale, and backs off for a
// second, which is longer than the tests of weights keep trying. Nor does the suite wait
// for a pod that is yet to be created.
//
// It is a transport, since the suite makes a new client for each test.
type endpointsFirst struct {
	next   http.RoundTripper
	client client.Client // which does not go through it
}

func (e endpointsFirst) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && path.Base(r.URL.Path) == "pods" {
		if err := lab.Await(r.Context(), "the Deployments' pods to be endpoints", e.settled); err != nil {
			return nil, err
		}
	}
	return e.next.RoundTrip(r)
}

func (e endpointsFirst) settled(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	var pods corev1.PodList
	var services corev1.ServiceList
	var all discoveryv1.EndpointSliceList
	if err := errors.Join(e.client.List(ctx, &deployments), e.client.List(ctx, &pods), e.client.List(ctx, &services), e.client.List(ctx, &all)); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		if d.DeletionTimestamp == nil && d.Status.ReadyReplicas < *d.Spec.Replicas {
			return fmt.Errorf("the Deployment %s/%s is not ready", d.Namespace, d.Name)
		}
	}
	for _, pod := range pods.Items {
		for _, service := range services.Items {
			if serves(&pod, &service) && !isEndpoint(&pod, &service, all.Items) {
				return fmt.Errorf("%s/%s lacks %s", service.Namespace, service.Name, pod.Name)
			}
		}
	}
	return nil
}

func serves(pod *corev1.Pod, service *corev1.Service) bool {
	return lab.PodReady(pod) && pod.Namespace == service.Namespace &&
		len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

func isEndpoint(pod *corev1.Pod, service *corev1.Service, all []discoveryv1.EndpointSlice) bool {
	return slices.ContainsFunc(all, func(slice discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] == service.Name &&
			slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
				return e.TargetRef != nil && e.TargetRef.UID == pod.UID && ptr.Deref(e.Conditions.Ready, true)
			})
	})
}
