package player

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/worker"
	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The finalizer stands for an operator that will not delete a paused Cluster.
const clusterManifests = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusters.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, properties: {paused: {type: boolean}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: ` + tenantName + `, name: ` + tenantName + `, finalizers: [cluster.cluster.x-k8s.io]}
spec: {paused: false}
`

// clusterDependent is one more of the dependentResourceInfos in the prober's config.
const clusterDependent = `  - ref: {apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: ` + tenantName + `}
    pause: {field: spec.paused, value: true}
    scaleDown: {level: 0}
    scaleUp: {level: 3}
`

// A clusterObject is a look-alike of the tenant's Cluster in Cluster API.
type clusterObject struct {
	client dynamic.ResourceInterface
	cache  *informer.Informer[*unstructured.Unstructured]
}

func createClusterObject(ctx context.Context, host *lab.Cluster, changed worker.Signal) (*clusterObject, error) {
	if err := host.Apply(ctx, []byte(clusterManifests)); err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(host.Config())
	if err != nil {
		return nil, err
	}
	resource := schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: "clusters"}
	c := &clusterObject{client: client.Resource(resource).Namespace(tenantName)}
	c.cache, err = watch(ctx, host, informer.Source(c.client, "", ""), &unstructured.Unstructured{}, changed)
	return c, err
}

func (c *clusterObject) delete(ctx context.Context) error {
	return c.client.Delete(ctx, tenantName, metav1.DeleteOptions{})
}

func (c *clusterObject) paused() bool {
	return slices.ContainsFunc(c.cache.List(), func(u *unstructured.Unstructured) bool {
		paused, _, _ := unstructured.NestedBool(u.Object, "spec", "paused")
		return paused
	})
}
