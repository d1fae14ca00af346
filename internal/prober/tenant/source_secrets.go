package tenant

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// fromSecrets returns the tenants that labelled Secrets of one namespace enrol.
// Of several Secrets for one tenant the oldest wins, so that a new one cannot
// displace what works.
func fromSecrets(secrets []*corev1.Secret) []Tenant {
	slices.SortFunc(secrets, func(a, b *corev1.Secret) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	var tenants []Tenant
	for _, secret := range secrets {
		t := fromSecret(secret)
		if i := slices.IndexFunc(tenants, func(o Tenant) bool { return o.Name == t.Name }); i >= 0 {
			tenants[i].Ignored = append(tenants[i].Ignored,
				fmt.Errorf("secret %s: the older Secret %s already enrols this tenant", secret.Name, tenants[i].Secret.Name))
			continue
		}
		tenants = append(tenants, t)
	}
	return tenants
}

func fromSecret(secret *corev1.Secret) Tenant {
	t := Tenant{NamespacedName: types.NamespacedName{
		Namespace: secret.Namespace,
		Name:      cmp.Or(secret.Labels[Label], secret.Name),
	}}
	t.setSecret(secret, cmp.Or(secret.Annotations[KeyAnnotation], defaultKey))
	t.Access.Server = secret.Annotations[ServerAnnotation]
	t.Access.ServerName = secret.Annotations[ServerNameAnnotation]
	if text, ok := secret.Annotations[GraceAnnotation]; ok {
		t.setGrace("annotation "+GraceAnnotation, text)
	}
	t.setPartialTimeout(secret.Annotations)
	t.readOverrides(secret.ObjectMeta)
	t.Labels = secret.Labels
	if secret.DeletionTimestamp != nil {
		t.Inactive = "its Secret is being deleted"
	}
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
