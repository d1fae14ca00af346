package controllers

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testGarbageCollector() {
	create(r.T, r.AppsV1().Deployments(r.Namespace), deployment(2))
	r.awaitPods(2)

	// The pods are two owners away from it.
	r.Must(r.AppsV1().Deployments(r.Namespace).Delete(r.Context(), app, metav1.DeleteOptions{}))
	r.awaitPods(0)
}

func (r *rig) testNamespace() {
	create(r.T, r.CoreV1().ConfigMaps(r.Namespace), &corev1.ConfigMap{ObjectMeta: appMeta})
	create(r.T, r.CoreV1().Secrets(r.Namespace), &corev1.Secret{ObjectMeta: appMeta})

	r.Must(r.CoreV1().Namespaces().Delete(r.Context(), r.Namespace, metav1.DeleteOptions{}))
	awaitGone(r.T, r.CoreV1().Namespaces(), r.Namespace)
	r.Must(absent(r.Context(), r.CoreV1().ConfigMaps(r.Namespace), app))
	r.Must(absent(r.Context(), r.CoreV1().Secrets(r.Namespace), app))
}

func (r *rig) testPodGC() {
	for i := range 2 * terminatedPods {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(app, i)}, Spec: podSpec()}
		create(r.T, r.CoreV1().Pods(r.Namespace), pod)
	}
	for _, pod := range r.awaitPods(2 * terminatedPods) {
		r.succeed(&pod)
	}

	// The threshold is for the whole cluster, so the Job's pod counts too.
	r.Eventually("terminated pods to be down to the threshold", func(ctx context.Context) error {
		list, err := r.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Succeeded"})
		return labtest.Expect(err, len(list.Items) == terminatedPods, "there are %v", len(list.Items))
	})
}
