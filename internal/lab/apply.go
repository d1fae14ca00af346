package lab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// ApplyOptions are those of all that the lab applies server-side.
var ApplyOptions = metav1.ApplyOptions{FieldManager: "holdfast-lab", Force: true}

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// Apply applies the YAML documents in order, server-side. After a
// CustomResourceDefinition it waits until the new kind is served.
func (c *Cluster) Apply(ctx context.Context, manifests []byte) error {
	client, err := dynamic.NewForConfig(c.Config())
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(c.Client.Discovery()))
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifests))
	for {
		obj := new(unstructured.Unstructured)
		switch err := decoder.Decode(&obj.Object); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("decode manifests: %w", err)
		case len(obj.Object) == 0:
			continue
		}
		if err := apply(ctx, client, mapper, obj); err != nil {
			return fmt.Errorf("apply %s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
	}
}

// ApplyModuleFile applies a manifest that [ModuleFile] reads.
func (c *Cluster) ApplyModuleFile(ctx context.Context, module, path string) error {
	manifest, err := ModuleFile(ctx, module, path)
	if err != nil {
		return err
	}
	return c.Apply(ctx, manifest)
}

func apply(ctx context.Context, client dynamic.Interface, mapper meta.ResettableRESTMapper, obj *unstructured.Unstructured) error {
	gvk := obj.GroupVersionKind()
	mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return err
	}
	var namespace string
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(obj.GetNamespace(), metav1.NamespaceDefault)
	}
	if _, err := client.Resource(mapping.Resource).Namespace(namespace).Apply(ctx, obj.GetName(), obj, ApplyOptions); err != nil {
		return err
	}
	if gvk.GroupKind() != crdKind {
		return nil
	}

	// Discovery lists a kind only once it is established, and clients need both.
	var defined schema.GroupKind
	defined.Group, _, _ = unstructured.NestedString(obj.Object, "spec", "group")
	defined.Kind, _, _ = unstructured.NestedString(obj.Object, "spec", "names", "kind")
	return Await(ctx, defined.String()+" to be served", func(context.Context) error {
		mapper.Reset()
		_, err := mapper.RESTMapping(defined)
		return err
	})
}
