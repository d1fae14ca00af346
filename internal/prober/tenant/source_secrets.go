package tenant

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/holdfast-k8s/holdfast/internal/kube/informer"
	"github.com/holdfast-k8s/holdfast/internal/kube/managedfields"
)

// secretSource finds a tenant for each kubeconfig Secret that has [Label], on any host.
type secretSource struct{ core corev1client.CoreV1Interface }

func (secretSource) String() string                       { return "Kubernetes" }
func (secretSource) served(context.Context) (bool, error) { return true, nil }

func (secretSource) resources(allowed Namespaces) (resources []Resource) {
	for _, namespace := range allowed.Listed() {
		resources = append(resources, Resource{corev1.Resource("secrets"), namespace})
	}
	return resources
}

func (s secretSource) list(ctx context.Context, namespace, _ string) (tenants []Tenant, err error) {
	list, err := s.core.Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: Label})
	if err != nil {
		return nil, err
	}
	for _, secret := range list.Items {
		tenants = append(tenants, fromSecret(&secret))
	}
	return tenants, nil
}

func (s secretSource) get(ctx context.Context, t Tenant) (Tenant, error) {
	return secretResult(s.core.Secrets(t.Namespace).Get(ctx, t.Secret.Name, metav1.GetOptions{}))
}

func (s secretSource) patch(ctx context.Context, t Tenant, patch []byte, options metav1.PatchOptions) (Tenant, error) {
	return secretResult(s.core.Secrets(t.Namespace).Patch(ctx, t.Secret.Name, types.MergePatchType, patch, options))
}

func secretResult(secret *corev1.Secret, err error) (Tenant, error) {
	if err != nil {
		return Tenant{}, err
	}
	return fromSecret(secret), nil
}

func (s secretSource) watch(allowed Namespaces, _ string, changed func(string)) sourceCache {
	return newSecretCache(s.core, allowed, Label, "", changed)
}

// secretCache has an informer for each of [Namespaces.Listed].
type secretCache []secretInformer

type secretInformer struct {
	*informer.Informer[*corev1.Secret]
	// forbidden is closed when the list of a single namespace has been refused.
	forbidden chan struct{}
}

// newSecretCache needs a selector, which keeps the host's other Secrets out of this process.
func newSecretCache(core corev1client.CoreV1Interface, allowed Namespaces, labelSelector, fieldSelector string, changed func(string)) (c secretCache) {
	trim := func(s *corev1.Secret) *corev1.Secret {
		s.ManagedFields = managedfields.Keep(s.ManagedFields, ReleasedAtAnnotation)
		return s
	}
	for _, namespace := range allowed.Listed() {
		forbidden := make(chan struct{})
		setForbidden := sync.OnceFunc(func() { close(forbidden) })
		i := informer.New(informer.Source(core.Secrets(namespace), labelSelector, fieldSelector), &corev1.Secret{}, trim, informer.Options[*corev1.Secret]{
			Index:   (*corev1.Secret).GetNamespace,
			Changed: func(c informer.Change[*corev1.Secret]) { changed(cmp.Or(c.New, c.Old).Namespace) },
			Failed: func(ctx context.Context, r *cache.Reflector, err error) {
				cache.DefaultWatchErrorHandler(ctx, r, err)
				if namespace != metav1.NamespaceAll && apierrors.IsForbidden(err) {
					setForbidden()
				}
			},
		})
		c = append(c, secretInformer{i, forbidden})
	}
	return c
}

func (c secretCache) run(ctx context.Context) { informer.RunAll(ctx, c, nil) }

// waitForSync does not wait for a namespace that is forbidden. A deleted namespace takes
// its RoleBinding with it, and that must not leave the other tenants unprotected.
func (c secretCache) waitForSync(ctx context.Context) bool {
	return !slices.ContainsFunc(c, func(i secretInformer) bool { return !await(ctx, i.Synced(), i.forbidden) })
}

func (c secretCache) namespaces() (namespaces []string) {
	for _, i := range c {
		namespaces = append(namespaces, i.IndexKeys()...)
	}
	return namespaces
}

func (c secretCache) in(namespace string) (secrets []*corev1.Secret) {
	for _, i := range c {
		secrets = append(secrets, i.ByIndex(namespace)...)
	}
	return secrets
}

func (c secretCache) tenants(namespace string) (tenants []Tenant) {
	for _, secret := range c.in(namespace) {
		tenants = append(tenants, fromSecret(secret))
	}
	return tenants
}

func fromSecret(secret *corev1.Secret) Tenant {
	name := types.NamespacedName{Namespace: secret.Namespace, Name: cmp.Or(secret.Labels[Label], secret.Name)}
	t := Tenant{NamespacedName: name, Labels: secret.Labels, source: secretSourceID, created: secret.CreationTimestamp.Time}
	t.setSecret(secret, cmp.Or(secret.Annotations[KeyAnnotation], defaultKey))
	t.Access.Server = secret.Annotations[ServerAnnotation]
	t.Access.ServerName = secret.Annotations[ServerNameAnnotation]
	if text, ok := secret.Annotations[GraceAnnotation]; ok {
		t.setGrace("annotation "+GraceAnnotation, text)
	}
	t.setPartialTimeout(secret.Annotations)
	t.setInactive(secret.Annotations)
	t.readOverrides(secret.ObjectMeta)
	return t
}

func (t *Tenant) setSecret(secret *corev1.Secret, key string) {
	t.Secret = secretReference(secret.Namespace, secret.Name)
	t.Secret.UID = secret.UID
	t.Access.Kubeconfig = string(secret.Data[key])
	if t.Access.Kubeconfig == "" {
		t.Access.Missing = fmt.Sprintf("Secret %s has nothing under key %.64q", secret.Name, key)
	}
}

func secretReference(namespace, name string) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: namespace, Name: name}
}
