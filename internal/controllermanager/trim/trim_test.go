package trim

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/controller-manager/pkg/informerfactory"

	"github.com/holdfast-k8s/holdfast/internal/kube/kubetest"
)

func TestOnlyWhatControllersReadIsCached(t *testing.T) {
	meta := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: namespace, Name: name, Annotations: map[string]string{"a": "b"},
			Finalizers: []string{"orphan"}, OwnerReferences: []metav1.OwnerReference{{Name: "owner"}},
		}
	}
	secret := func(name string, kind corev1.SecretType) runtime.Object {
		return &corev1.Secret{ObjectMeta: meta("a", name), Type: kind, Data: map[string][]byte{"a": nil}}
	}
	configMap := func(namespace, name string) runtime.Object {
		return &corev1.ConfigMap{ObjectMeta: meta(namespace, name), Data: map[string]string{"a": ""}}
	}
	whole := map[string]bool{
		"a/release": false, "a/opaque": false, "a/token": true, "a/bootstrap": true, "a/widget": false, "a/service": true,
		"a/cluster-info": false, "kube-public/cluster-info": true, "a/kube-root-ca.crt": true,
	}
	builtIn := informers.NewSharedInformerFactory(fake.NewClientset(
		secret("opaque", corev1.SecretTypeOpaque), secret("token", corev1.SecretTypeServiceAccountToken), secret("bootstrap", corev1.SecretTypeBootstrapToken),
		configMap("a", "cluster-info"), configMap("kube-public", "cluster-info"), configMap("a", "kube-root-ca.crt"),
		&corev1.Service{ObjectMeta: meta("a", "service")},
	), 0)
	scheme := metadatafake.NewTestScheme()
	widget := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "a.io/v1", Kind: "Widget"}, ObjectMeta: meta("a", "widget")}
	scheme.AddKnownTypeWithName(widget.GroupVersionKind(), &metav1.PartialObjectMetadata{})
	release := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: meta("a", "release")}
	scheme.AddKnownTypeWithName(release.GroupVersionKind(), &metav1.PartialObjectMetadata{})
	client := metadatafake.NewSimpleMetadataClient(scheme, widget, release)
	trimmed := kubetest.Must(SecretsAndConfigMaps(builtIn, client))
	factory := CustomResources(informerfactory.NewInformerFactory(builtIn, metadatainformer.NewSharedInformerFactory(client, 0)), trimmed)

	caches := []cache.SharedIndexInformer{trimmed.Core().V1().Secrets().Informer()}
	core := corev1.SchemeGroupVersion
	for _, resource := range []schema.GroupVersionResource{
		core.WithResource("secrets"), core.WithResource("configmaps"), core.WithResource("services"), {Group: "a.io", Version: "v1", Resource: "widgets"},
	} {
		caches = append(caches, kubetest.Must(factory.ForResource(resource)).Informer())
	}
	for _, informer := range caches {
		go informer.RunWithContext(t.Context())
		cache.WaitForCacheSync(t.Context().Done(), informer.HasSynced)
		for _, object := range informer.GetStore().List() {
			o := object.(metav1.Object)
			key, data := cache.MetaObjectToName(o).String(), len(o.GetAnnotations())
			switch o := o.(type) {
			case *corev1.Secret:
				data = len(o.Data)
			case *corev1.ConfigMap:
				data = len(o.Data)
			}
			if (data > 0) != whole[key] || (len(o.GetAnnotations()) > 0) != whole[key] || len(o.GetFinalizers()) != 1 || len(o.GetOwnerReferences()) != 1 {
				t.Errorf("%s is cached as %+v", key, o)
			}
			delete(whole, key)
		}
	}
	if len(whole) > 0 {
		t.Errorf("not cached: %v", whole)
	}
}
