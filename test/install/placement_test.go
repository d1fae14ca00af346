package install

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestControllerManagerPlacement(t *testing.T) {
	t.Parallel()
	newHelm(t, "") // to skip before anything starts
	cluster, err := labtest.New(t).StartCluster(t.Context(), "cluster", lab.ClusterOptions{Scheduler: true})
	labtest.Must(t, err)
	newHelm(t, cluster.KubeconfigPath()).run(t, on("install", enable("controllerManager"), "--create-namespace", "--set=crds.install=false",
		// A term of the user's own must not let it onto a worker.
		`--set-json=controllerManager.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms=`+
			`[{"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}]`)...)
	d, err := cluster.Client.AppsV1().Deployments(namespace).Get(t.Context(), "holdfast-controller-manager", metav1.GetOptions{})
	labtest.Must(t, err)

	addNode := func(name, role, value, cpu string) {
		_, err := cluster.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelOSStable: "linux", "node-role.kubernetes.io/" + role: value,
			}},
			Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("110"),
			}},
		}, metav1.CreateOptions{})
		labtest.Must(t, err)
	}
	// place makes a replica of a rollout, and waits until it is on a node, or for
	// the empty name until the scheduler has refused it.
	place := func(rollout, want string) {
		t.Helper()
		pods, template := cluster.Client.CoreV1().Pods(namespace), d.Spec.Template.DeepCopy()
		template.GenerateName, template.Labels["pod-template-hash"] = "replica-", rollout
		pod, err := pods.Create(t.Context(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
		labtest.Must(t, err)
		name := pod.Name
		labtest.Eventually(t, "the scheduler", func(ctx context.Context) (err error) {
			if pod, err = pods.Get(ctx, name, metav1.GetOptions{}); err == nil && pod.Spec.NodeName == "" && (want != "" || len(pod.Status.Conditions) == 0) {
				return errors.New("it is pending")
			}
			return err
		})
		if pod.Spec.NodeName != want {
			t.Fatalf("a replica of the rollout %s is on %q, want %q", rollout, pod.Spec.NodeName, want)
		}
	}

	// One control-plane node, labelled as by k0s, takes both.
	addNode("worker", "worker", "", "64")
	addNode("first", "control-plane", "true", "4")
	place("a", "first")
	place("a", "first")

	// With two they share none, even if the other is full.
	addNode("second", "control-plane", "", "100m")
	d.Spec.Template.Spec.NodeSelector[corev1.LabelHostname] = "second"
	place("filler", "second") // the scheduler knows the node from here on
	delete(d.Spec.Template.Spec.NodeSelector, corev1.LabelHostname)
	place("b", "first")
	place("b", "")
}
