package tenant

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

// secretMirrors has a mirror for each of [Namespaces.Listed].
type secretMirrors map[string]secretMirror

type secretMirror struct {
	*mirror[*corev1.Secret]
	// forbidden is closed when the list of a single namespace has been refused.
	forbidden chan struct{}
}

func mirrorSecrets(client corev1client.CoreV1Interface, namespaces Namespaces, selector func(*metav1.ListOptions)) secretMirrors {
	mirrors := secretMirrors{}
	for _, namespace := range namespaces.Listed() {
		source := cache.NewFilteredListWatchFromClient(client.RESTClient(), "secrets", namespace, selector)
		m := secretMirror{forbidden: make(chan struct{}), mirror: newMirror(source, &corev1.Secret{}, func(s *corev1.Secret) *corev1.Secret {
			s.ManagedFields = managedfields.Keep(s.ManagedFields, ReleasedAtAnnotation)
			return s
		})}
		refuse := sync.OnceFunc(func() { close(m.forbidden) })
		utilruntime.Must(m.informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
			cache.DefaultWatchErrorHandler(ctx, r, err)
			if namespace != metav1.NamespaceAll && apierrors.IsForbidden(err) {
				refuse()
			}
		}))
		mirrors[namespace] = m
	}
	return mirrors
}

func (ms secretMirrors) run(ctx context.Context, changed func(namespace string)) {
	var wg sync.WaitGroup
	for _, m := range ms {
		wg.Go(func() { m.run(ctx, changed) })
	}
	wg.Wait()
}

// wait does not wait for a namespace that is forbidden. A deleted namespace takes
// its RoleBinding with it, and that must not leave the other tenants unprotected.
func (ms secretMirrors) wait(ctx context.Context) bool {
	for _, m := range ms {
		select {
		case <-m.synced:
		case <-m.forbidden:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (ms secretMirrors) namespaces() (namespaces []string) {
	for _, m := range ms {
		namespaces = append(namespaces, m.namespaces()...)
	}
	return namespaces
}

func (ms secretMirrors) in(namespace string) []*corev1.Secret {
	for _, listed := range []string{namespace, metav1.NamespaceAll} {
		if m, ok := ms[listed]; ok {
			return m.in(namespace)
		}
	}
	return nil
}
