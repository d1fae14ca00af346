package controllers

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func (r *rig) testDaemonSet() {
	create(r.T, r.AppsV1().DaemonSets(r.Namespace), &appsv1.DaemonSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.DaemonSetSpec{Selector: appSelector, Template: podTemplate()},
	})
	var hosts []string
	for _, pod := range r.awaitPods(steadyNodes) {
		hosts = append(hosts, pod.Spec.NodeName)
	}
	slices.Sort(hosts)
	if want := r.Nodes.Names()[:steadyNodes]; !slices.Equal(hosts, want) {
		r.Errorf("pods run on %v, want one on each of %v", hosts, want)
	}
}

func (r *rig) testDeployment() {
	const replicas = 3
	deployments := r.AppsV1().Deployments(r.Namespace)
	create(r.T, deployments, deployment(replicas))
	r.awaitPods(replicas)

	changed, err := deployments.Patch(r.Context(), app, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:2"}]`), metav1.PatchOptions{})
	r.Must(err)
	await(r.T, deployments, app, "the rollout", func(d *appsv1.Deployment) bool {
		s := d.Status
		return s.ObservedGeneration == changed.Generation && s.UpdatedReplicas == replicas && s.Replicas == replicas
	})
	for _, pod := range r.awaitPods(replicas) {
		if image := pod.Spec.Containers[0].Image; image != "app:2" {
			r.Errorf("%s still runs %s", pod.Name, image)
		}
	}
}

func (r *rig) testJob() {
	jobs := r.BatchV1().Jobs(r.Namespace)
	template := podTemplate()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	create(r.T, jobs, &batchv1.Job{ObjectMeta: appMeta, Spec: batchv1.JobSpec{Template: template}})

	r.succeed(&r.awaitPods(1)[0])
	await(r.T, jobs, app, "the Job to end", func(j *batchv1.Job) bool {
		return j.Status.Succeeded == 1 && j.Status.CompletionTime != nil
	})
}

func (r *rig) testReplicaSet() {
	create(r.T, r.AppsV1().ReplicaSets(r.Namespace), &appsv1.ReplicaSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: appSelector, Template: podTemplate()},
	})
	r.expectReplacement(2)
}

func (r *rig) testReplicationController() {
	create(r.T, r.CoreV1().ReplicationControllers(r.Namespace), &corev1.ReplicationController{
		ObjectMeta: appMeta,
		Spec:       corev1.ReplicationControllerSpec{Replicas: new(int32(2)), Template: new(podTemplate())},
	})
	r.expectReplacement(2)
}

// expectReplacement deletes one of the test's pods, and waits for another.
func (r *rig) expectReplacement(replicas int) {
	r.Helper()
	pods := r.CoreV1().Pods(r.Namespace)
	victim := r.awaitPods(replicas)[0].Name
	r.Must(pods.Delete(r.Context(), victim, metav1.DeleteOptions{}))
	awaitGone(r.T, pods, victim)
	r.awaitPods(replicas)
}
