package controllers

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testEndpoints() {
	const replicas = endpointsPerSlice + 1
	create(r.T, r.AppsV1().Deployments(r.Namespace), deployment(replicas))
	create(r.T, r.CoreV1().Services(r.Namespace), service())
	want := sets.New[string]()
	for _, pod := range r.awaitPods(replicas) {
		want.Insert(pod.Status.PodIP)
	}
	compare := func(got sets.Set[string]) error {
		return labtest.Expect(nil, got.Equal(want), "got %v, want %v", sets.List(got), sets.List(want))
	}

	r.Eventually("the pods in the Endpoints", func(ctx context.Context) error {
		endpoints, err := r.CoreV1().Endpoints(r.Namespace).Get(ctx, app, metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := sets.New[string]()
		for _, subset := range endpoints.Subsets {
			for _, address := range subset.Addresses {
				got.Insert(address.IP)
			}
		}
		return compare(got)
	})
	r.Eventually("the pods in EndpointSlices of the set size", func(ctx context.Context) error {
		list, err := r.DiscoveryV1().EndpointSlices(r.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		got := sets.New[string]()
		for _, slice := range list.Items {
			if len(slice.Endpoints) > endpointsPerSlice {
				return fmt.Errorf("%s has %d endpoints", slice.Name, len(slice.Endpoints))
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, false) {
					got.Insert(endpoint.Addresses...)
				}
			}
		}
		return compare(got)
	})
}
