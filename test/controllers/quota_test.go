package controllers

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Admission counts what is created under a quota. Only the controller counts what
// was there before, and what is deleted.
func (r *rig) testResourceQuota() {
	quotas, secrets := r.CoreV1().ResourceQuotas(r.Namespace), r.CoreV1().Secrets(r.Namespace)
	counts := func(n int64) func(*corev1.ResourceQuota) bool {
		return func(q *corev1.ResourceQuota) bool {
			used, ok := q.Status.Used[corev1.ResourceSecrets]
			return ok && used.Value() == n
		}
	}

	// Of a Helm release, holdfast's controller manager has only the metadata.
	create(r.T, secrets, &corev1.Secret{ObjectMeta: appMeta, Type: "helm.sh/release.v1"})
	create(r.T, quotas, &corev1.ResourceQuota{
		ObjectMeta: appMeta,
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("5")}},
	})
	await(r.T, quotas, app, "the Secret to be counted", counts(1))

	r.Must(secrets.Delete(r.Context(), app, metav1.DeleteOptions{}))
	await(r.T, quotas, app, "the Secret to be discounted", counts(0))
}
