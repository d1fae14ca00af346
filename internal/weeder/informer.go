package weeder

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"
)

// newInformer stores only what digest makes of each object.
func newInformer[In runtime.Object, Out metav1.Object](source cache.ListerWatcher, example In, digest func(In) Out) cache.SharedIndexInformer {
	informer := cache.NewSharedIndexInformer(source, example, 0, nil)
	utilruntime.Must(informer.SetTransform(func(o any) (any, error) {
		if whole, ok := o.(In); ok {
			o = digest(whole)
		}
		return o, nil
	}))
	return informer
}

// identity is the metadata that names one version of one object.
func identity(m *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, UID: m.UID, ResourceVersion: m.ResourceVersion}
}
