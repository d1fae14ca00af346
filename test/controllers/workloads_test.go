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
	ns := newNamespace(r.T, r)
	create(r.T, r.AppsV1().DaemonSets(ns), &appsv1.DaemonSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.DaemonSetSpec{Selector: appSelector, Template: podTemplate()},
	})
	var hosts []string
	for _, pod := range r.awaitPods(ns, steadyNodes) {
		hosts = append(hosts, pod.Spec.NodeName)
	}
	slices.Sort(hosts)
	if want := r.Nodes.Names()[:steadyNodes]; !slices.Equal(hosts, want) {
		r.Errorf("pods run on %v, want one on each of %v", hosts, want)
	}
}

func (r *rig) testDeployment() {
	const replicas = 3
	ns := newNamespace(r.T, r)
	deployments := r.AppsV1().Deployments(ns)
	create(r.T, deployments, deployment(replicas))
	r.awaitPods(ns, replicas)

	changed, err := deployments.Patch(r.Context(), app, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:2"}]`), metav1.PatchOptions{})
	r.Must(err)
	await(r.T, deployments, app, "the rollout", func(d *appsv1.Deployment) bool {
		s := d.Status
		return s.ObservedGeneration == changed.Generation && s.UpdatedReplicas == replicas && s.Replicas == replicas
	})
	for _, pod := range r.awaitPods(ns, replicas) {
		if image := pod.Spec.Containers[0].Image; image != "app:2" {
			r.Errorf("%s still runs %s", pod.Name, image)
		}
	}
}

func (r *rig) testJob() {
	ns := newNamespace(r.T, r)
	jobs := r.BatchV1().Jobs(ns)
	template := podTemplate()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	create(r.T, jobs, &batchv1.Job{ObjectMeta: appMeta, Spec: batchv1.JobSpec{Template: template}})

	r.succeed(&r.awaitPods(ns, 1)[0])
	await(r.T, jobs, app, "the Job to end", func(j *batchv1.Job) bool {
		return j.Status.Succeeded == 1 && j.Status.CompletionTime != nil
	})
}

func (r *rig) testReplicaSet() {
	ns := newNamespace(r.T, r)
	create(r.T, r.AppsV1().ReplicaSets(ns), &appsv1.ReplicaSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: appSelector, Template: podTemplate()},
	})
	r.expectReplacement(ns, 2)
}

func (r *rig) testReplicationController() {
	ns := newNamespace(r.T, r)
	create(r.T, r.CoreV1().ReplicationControllers(ns), &corev1.ReplicationController{
		ObjectMeta: appMeta,
		Spec:       corev1.ReplicationControllerSpec{Replicas: new(int32(2)), Template: new(podTemplate())},
	})
	r.expectReplacement(ns, 2)
}

// expectReplacement deletes one of a namespace's pods, and waits for another.
func (r *rig) expectReplacement(namespace string, replicas int) {
	r.Helper()
	pods := r.CoreV1().Pods(namespace)
	victim := r.awaitPods(namespace, replicas)[0].Name
	r.Must(pods.Delete(r.Context(), victim, metav1.DeleteOptions{}))
	awaitGone(r.T, pods, victim)
	r.awaitPods(namespace, replicas)
}
