package controllers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// Admission counts what is created under a quota. Only the controller counts what
// was there before, and what is deleted.
func (r *rig) testResourceQuota(t *testing.T) {
	ns := newNamespace(t, r)
	quotas, secrets := r.CoreV1().ResourceQuotas(ns), r.CoreV1().Secrets(ns)
	counts := func(n int64) func(*corev1.ResourceQuota) bool {
		return func(q *corev1.ResourceQuota) bool {
			used, ok := q.Status.Used[corev1.ResourceSecrets]
			return ok && used.Value() == n
		}
	}

	create(t, secrets, &corev1.Secret{ObjectMeta: appMeta})
	create(t, quotas, &corev1.ResourceQuota{
		ObjectMeta: appMeta,
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("5")}},
	})
	await(t, quotas, app, "the Secret to be counted", counts(1))

	labtest.Must(t, secrets.Delete(t.Context(), app, metav1.DeleteOptions{}))
	await(t, quotas, app, "the Secret to be discounted", counts(0))
}
