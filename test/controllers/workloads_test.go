package controllers

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func (r *rig) testDaemonSet(t *testing.T) {
	ns := newNamespace(t, r)
	create(t, r.AppsV1().DaemonSets(ns), &appsv1.DaemonSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.DaemonSetSpec{Selector: appSelector, Template: podTemplate()},
	})
	var hosts []string
	for _, pod := range r.awaitPods(t, ns, steadyNodes) {
		hosts = append(hosts, pod.Spec.NodeName)
	}
	slices.Sort(hosts)
	if want := r.nodes.Names()[:steadyNodes]; !slices.Equal(hosts, want) {
		t.Errorf("pods run on %v, want one on each of %v", hosts, want)
	}
}

func (r *rig) testDeployment(t *testing.T) {
	const replicas = 3
	ns := newNamespace(t, r)
	deployments := r.AppsV1().Deployments(ns)
	create(t, deployments, deployment(replicas))
	r.awaitPods(t, ns, replicas)

	changed, err := deployments.Patch(t.Context(), app, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "app:2"}]`), metav1.PatchOptions{})
	labtest.Must(t, err)
	await(t, deployments, app, "the rollout", func(d *appsv1.Deployment) bool {
		s := d.Status
		return s.ObservedGeneration == changed.Generation && s.UpdatedReplicas == replicas && s.Replicas == replicas
	})
	for _, pod := range r.awaitPods(t, ns, replicas) {
		if image := pod.Spec.Containers[0].Image; image != "app:2" {
			t.Errorf("%s still runs %s", pod.Name, image)
		}
	}
}

func (r *rig) testJob(t *testing.T) {
	ns := newNamespace(t, r)
	jobs := r.BatchV1().Jobs(ns)
	template := podTemplate()
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	create(t, jobs, &batchv1.Job{ObjectMeta: appMeta, Spec: batchv1.JobSpec{Template: template}})

	r.succeed(t, &r.awaitPods(t, ns, 1)[0])
	await(t, jobs, app, "the Job to end", func(j *batchv1.Job) bool {
		return j.Status.Succeeded == 1 && j.Status.CompletionTime != nil
	})
}

func (r *rig) testReplicaSet(t *testing.T) {
	ns := newNamespace(t, r)
	create(t, r.AppsV1().ReplicaSets(ns), &appsv1.ReplicaSet{
		ObjectMeta: appMeta,
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: appSelector, Template: podTemplate()},
	})
	r.expectReplacement(t, ns, 2)
}

func (r *rig) testReplicationController(t *testing.T) {
	ns := newNamespace(t, r)
	create(t, r.CoreV1().ReplicationControllers(ns), &corev1.ReplicationController{
		ObjectMeta: appMeta,
		Spec:       corev1.ReplicationControllerSpec{Replicas: new(int32(2)), Template: new(podTemplate())},
	})
	r.expectReplacement(t, ns, 2)
}

// expectReplacement deletes one of a namespace's pods, and waits for another.
func (r *rig) expectReplacement(t *testing.T, namespace string, replicas int) {
	t.Helper()
	pods := r.CoreV1().Pods(namespace)
	victim := r.awaitPods(t, namespace, replicas)[0].Name
	labtest.Must(t, pods.Delete(t.Context(), victim, metav1.DeleteOptions{}))
	awaitGone(t, pods, victim)
	r.awaitPods(t, namespace, replicas)
}
