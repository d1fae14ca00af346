package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testGarbageCollector() {
	ns := newNamespace(r.T, r)
	create(r.T, r.AppsV1().Deployments(ns), deployment(2))
	r.awaitPods(ns, 2)

	// The pods are two owners away from it.
	r.Must(r.AppsV1().Deployments(ns).Delete(r.Context(), app, metav1.DeleteOptions{}))
	r.awaitPods(ns, 0)
}

func (r *rig) testNamespace() {
	ns := newNamespace(r.T, r)
	create(r.T, r.CoreV1().ConfigMaps(ns), &corev1.ConfigMap{ObjectMeta: appMeta})
	create(r.T, r.CoreV1().Secrets(ns), &corev1.Secret{ObjectMeta: appMeta})

	r.Must(r.CoreV1().Namespaces().Delete(r.Context(), ns, metav1.DeleteOptions{}))
	awaitGone(r.T, r.CoreV1().Namespaces(), ns)
	r.Must(absent(r.Context(), r.CoreV1().ConfigMaps(ns), app))
	r.Must(absent(r.Context(), r.CoreV1().Secrets(ns), app))
}

func (r *rig) testPodGC() {
	ns := newNamespace(r.T, r)
	for i := range 2 * terminatedPods {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, i)}, Spec: podSpec()}
		create(r.T, r.CoreV1().Pods(ns), pod)
	}
	for _, pod := range r.awaitPods(ns, 2*terminatedPods) {
		r.succeed(&pod)
	}

	// The threshold is for the whole cluster, so the Job's pod counts too.
	r.Eventually("terminated pods to be down to the threshold", func(ctx context.Context) error {
		list, err := r.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Succeeded"})
		return labtest.Expect(err, len(list.Items) == terminatedPods, "there are %v", len(list.Items))
	})
}
