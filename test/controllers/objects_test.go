package controllers

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// Each test has a namespace to itself, so one name and one label do for all.
const app = "app"

var (
	appLabels   = map[string]string{"name": app}
	appSelector = &metav1.LabelSelector{MatchLabels: appLabels}
	appMeta     = metav1.ObjectMeta{Name: app, Labels: appLabels}
)

// podSpec keeps off the node that a test kills.
func podSpec() corev1.PodSpec {
	return corev1.PodSpec{
		NodeSelector: steadyLabels,
		Containers: []corev1.Container{{
			Name:      app,
			Image:     "app:1",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
		}},
	}
}

func podTemplate() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: appLabels}, Spec: podSpec()}
}

func deployment(replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: appMeta,
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: appSelector, Template: podTemplate()},
	}
}

func service() *corev1.Service {
	return &corev1.Service{ObjectMeta: appMeta, Spec: corev1.ServiceSpec{Selector: appLabels, Ports: []corev1.ServicePort{{Port: 80}}}}
}

// A client is the part of a typed client that the helpers need.
type client[T runtime.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
}

func create[T runtime.Object](t *testing.T, c client[T], object T) T {
	t.Helper()
	created, err := c.Create(t.Context(), object, metav1.CreateOptions{})
	labtest.Must(t, err)
	return created
}

// await returns the named object, once it exists and is as wanted.
func await[T runtime.Object](t *testing.T, c client[T], name, what string, wanted func(T) bool) (object T) {
	t.Helper()
	labtest.Eventually(t, what, func(ctx context.Context) (err error) {
		object, err = c.Get(ctx, name, metav1.GetOptions{})
		return labtest.Expect(err, err == nil && wanted(object), "it is %v", object)
	})
	return object
}

func exists[T runtime.Object](T) bool { return true }

func awaitGone[T runtime.Object](t *testing.T, c client[T], name string) {
	t.Helper()
	labtest.Eventually(t, name+" to be deleted", func(ctx context.Context) error {
		return absent(ctx, c, name)
	})
}

func absent[T runtime.Object](ctx context.Context, c client[T], name string) error {
	switch _, err := c.Get(ctx, name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%s exists", name)
}
