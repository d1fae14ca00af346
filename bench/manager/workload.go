package main

import (
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

const (
	podsPerDeployment = 100
	revisionLabel     = "revision"
)

// A workload is a number of pods, in Deployments with the default strategy.
type workload struct {
	client kubernetes.Interface
	pods   int
}

// sizes returns the replicas of each Deployment.
func (w workload) sizes() (sizes []int32) {
	for left := w.pods; left > 0; left -= podsPerDeployment {
		sizes = append(sizes, int32(min(left, podsPerDeployment)))
	}
	return sizes
}

// apply creates the Deployments, or starts their rolling update.
func (w workload) apply(ctx context.Context, revision int) error {
	for i, replicas := range w.sizes() {
		name := fmt.Sprint("app-", i)
		selector := map[string]string{"name": name}
		d := appsv1ac.Deployment(name, metav1.NamespaceDefault).WithSpec(appsv1ac.DeploymentSpec().
			WithReplicas(replicas).
			WithRevisionHistoryLimit(0). // or each round would have more ReplicaSets than the last
			WithSelector(metav1ac.LabelSelector().WithMatchLabels(selector)).
			WithTemplate(corev1ac.PodTemplateSpec().
				WithLabels(selector).
				WithLabels(map[string]string{revisionLabel: strconv.Itoa(revision)}).
				WithSpec(corev1ac.PodSpec().WithContainers(corev1ac.Container().WithName("app").WithImage(fmt.Sprint("app:", revision))))))
		if _, err := w.client.AppsV1().Deployments(metav1.NamespaceDefault).Apply(ctx, d, lab.ApplyOptions); err != nil {
			return err
		}
	}
	return nil
}

// checkRolled returns nil if the revision is available, and nothing is left of any other.
func (w workload) checkRolled(ctx context.Context, revision int) error {
	// One at a time, so that a poll during the rollout costs the API server one read.
	for i := range w.sizes() {
		d, err := w.client.AppsV1().Deployments(metav1.NamespaceDefault).Get(ctx, fmt.Sprint("app-", i), metav1.GetOptions{})
		if err != nil {
			return err
		}
		if !rolled(d) {
			return fmt.Errorf("%s has %d updated and %d available pods of %d", d.Name, d.Status.UpdatedReplicas, d.Status.AvailableReplicas, d.Status.Replicas)
		}
	}

	// A Deployment's status leaves out pods that are terminating.
	outdated := metav1.ListOptions{LabelSelector: fmt.Sprint(revisionLabel, "!=", revision), Limit: 1}
	pods, err := w.client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, outdated)
	if err != nil {
		return err
	}
	sets, err := w.client.AppsV1().ReplicaSets(metav1.NamespaceDefault).List(ctx, outdated)
	if err != nil {
		return err
	}
	if len(pods.Items)+len(sets.Items) > 0 {
		return fmt.Errorf("pods or ReplicaSets from before revision %d are left", revision)
	}
	return nil
}

func rolled(d *appsv1.Deployment) bool {
	want, s := *d.Spec.Replicas, d.Status
	return s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want
}
