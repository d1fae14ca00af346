package controllers

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testGarbageCollector(t *testing.T) {
	ns := newNamespace(t, r)
	create(t, r.AppsV1().Deployments(ns), deployment(2))
	r.awaitPods(t, ns, 2)

	// The pods are two owners away from it.
	labtest.Must(t, r.AppsV1().Deployments(ns).Delete(t.Context(), app, metav1.DeleteOptions{}))
	r.awaitPods(t, ns, 0)
}

func (r *rig) testNamespace(t *testing.T) {
	ns := newNamespace(t, r)
	create(t, r.CoreV1().ConfigMaps(ns), &corev1.ConfigMap{ObjectMeta: appMeta})
	create(t, r.CoreV1().Secrets(ns), &corev1.Secret{ObjectMeta: appMeta})

	labtest.Must(t, r.CoreV1().Namespaces().Delete(t.Context(), ns, metav1.DeleteOptions{}))
	awaitGone(t, r.CoreV1().Namespaces(), ns)
	labtest.Must(t, absent(t.Context(), r.CoreV1().ConfigMaps(ns), app))
	labtest.Must(t, absent(t.Context(), r.CoreV1().Secrets(ns), app))
}

func (r *rig) testPodGC(t *testing.T) {
	ns := newNamespace(t, r)
	for i := range 2 * terminatedPods {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, i)}, Spec: podSpec()}
		create(t, r.CoreV1().Pods(ns), pod)
	}
	for _, pod := range r.awaitPods(t, ns, 2*terminatedPods) {
		r.succeed(t, &pod)
	}

	// The threshold is for the whole cluster, so the Job's pod counts too.
	labtest.Eventually(t, "terminated pods to be down to the threshold", func(ctx context.Context) error {
		list, err := r.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Succeeded"})
		if err != nil {
			return err
		}
		return expect(len(list.Items) == terminatedPods, fmt.Sprint("there are ", len(list.Items)))
	})
}
