package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// endpointsFirst lists pods only once the Ready ones are in their EndpointSlices.
//
// The suite takes a Ready pod for a ready endpoint. But the lab's pods start so fast
// that the EndpointSlice controller often finds its cache stale, and backs off for a
// second, which is longer than the tests of weights keep trying.
type endpointsFirst struct{ client.Client }

func (c endpointsFirst) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	pods, ok := list.(*corev1.PodList)
	if !ok {
		return c.Client.List(ctx, list, opts...)
	}
	return lab.Await(ctx, "the Ready pods to be endpoints", func(ctx context.Context) error {
		var services corev1.ServiceList
		var all discoveryv1.EndpointSliceList
		*pods = corev1.PodList{}
		if err := errors.Join(c.Client.List(ctx, pods, opts...), c.Client.List(ctx, &services), c.Client.List(ctx, &all)); err != nil {
			return err
		}
		for _, pod := range pods.Items {
			for _, service := range services.Items {
				if serves(&pod, &service) && !isEndpoint(&pod, &service, all.Items) {
					return fmt.Errorf("%s/%s lacks %s", service.Namespace, service.Name, pod.Name)
				}
			}
		}
		return nil
	})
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
