// Package trim keeps out of the controller manager's caches what no controller reads. The
// garbage collector and the quota controller watch every kind, and need only its metadata.
//
// An object that a controller writes back from a cache must stay whole. Only these do so:
// the root CA's publisher, and the bootstrap signer.
package trim

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/informerfactory"
)

// helmRelease is the type of the Secrets that are most of a cluster's, by size.
const helmRelease = "helm.sh/release.v1"

// SecretsAndConfigMaps adds both informers to a factory that has neither yet. Helm's releases
// are not even fetched, since reading them sets the process's peak memory. So whatever must see
// every Secret has to ask the returned factory by ForResource, and gets their metadata.
func SecretsAndConfigMaps(factory informers.SharedInformerFactory, client metadata.Interface) (informers.SharedInformerFactory, error) {
	read := factory.InformerFor(&corev1.Secret{}, func(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		return coreinformers.NewFilteredSecretInformer(client, metav1.NamespaceAll, resync, byNamespace(), func(o *metav1.ListOptions) {
			o.FieldSelector = fields.OneTermNotEqualSelector("type", helmRelease).String()
		})
	})
	var all informers.GenericInformer
	// Under this type, which nothing else asks for, the factory starts and stops it.
	factory.InformerFor(&metav1.PartialObjectMetadata{}, func(_ kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
		all = metadatainformer.NewFilteredMetadataInformer(client, secrets, metav1.NamespaceAll, resync, byNamespace(), nil)
		return all.Informer()
	})
	return withSecrets{factory, all}, cmp.Or(
		read.SetTransform(transform(secret)),
		all.Informer().SetTransform(transform(annotations)),
		factory.Core().V1().ConfigMaps().Informer().SetTransform(transform(configMap)),
	)
}

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

func byNamespace() cache.Indexers {
	return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
}

type withSecrets struct {
	informers.SharedInformerFactory
	all informers.GenericInformer
}

func (f withSecrets) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	if resource == secrets {
		return f.all, nil
	}
	return f.SharedInformerFactory.ForResource(resource)
}

func annotations(m *metav1.PartialObjectMetadata) { m.Annotations = nil }

// secret spares those of the token controller and of the bootstrap controllers.
func secret(s *corev1.Secret) {
	if s.Type != corev1.SecretTypeServiceAccountToken && s.Type != corev1.SecretTypeBootstrapToken {
		s.Data, s.Annotations = nil, nil
	}
}

func configMap(c *corev1.ConfigMap) {
	if c.Name != "kube-root-ca.crt" && (c.Namespace != metav1.NamespacePublic || c.Name != "cluster-info") {
		c.Data, c.BinaryData, c.Annotations = nil, nil, nil
	}
}

// CustomResources returns a factory whose informers of metadata drop the annotations, in
// which kubectl apply keeps a copy of the whole object.
func CustomResources(factory informerfactory.InformerFactory, builtIn informers.SharedInformerFactory) informerfactory.InformerFactory {
	return customResources{factory, builtIn}
}

type customResources struct {
	informerfactory.InformerFactory
	builtIn informers.SharedInformerFactory
}

func (f customResources) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	if informer, err := f.builtIn.ForResource(resource); err == nil {
		return informer, nil
	}
	informer, err := f.InformerFactory.ForResource(resource)
	if err == nil {
		// This fails only once the informer runs. It then has the transform from an earlier
		// call, or at worst upstream's.
		_ = informer.Informer().SetTransform(transform(annotations))
	}
	return informer, err
}

// transform also drops the managed fields, as does upstream's, which it replaces.
func transform[T metav1.Object](trim func(T)) cache.TransformFunc {
	return func(object any) (any, error) {
		if o, ok := object.(T); ok {
			o.SetManagedFields(nil)
			trim(o)
		}
		return object, nil
	}
}
