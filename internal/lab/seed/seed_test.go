package seed_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/seed"
)

func TestWhatTheProberSees(t *testing.T) {
	ctx := t.Context()
	h, err := host.StartLight(ctx, labtest.New(t), "seed")
	labtest.Must(t, err)
	s, err := seed.Install(ctx, h)
	labtest.Must(t, err)
	probe, err := host.ProbeCredentials(ctx, h.Cluster) // The seed doubles as the shoot's cluster.
	labtest.Must(t, err)
	shoot, err := s.AddShoot(ctx, seed.ShootOptions{
		ControlPlane: host.ControlPlane{Namespace: "shoot--a"},
		Kubeconfig:   probe.Kubeconfig(),
		Nodes:        []string{"node-0", "node-1"},
		Grace:        time.Minute,
	})
	labtest.Must(t, err)
	prober, custom := kubernetes.NewForConfigOrDie(s.Prober.Config()), dynamic.NewForConfigOrDie(s.Prober.Config())

	labtest.Must(t, shoot.Hibernate(ctx))
	labtest.Must(t, shoot.BeginWaking(ctx))
	cluster, err := custom.Resource(seed.Clusters).Get(ctx, shoot.Namespace, metav1.GetOptions{})
	labtest.Must(t, err)
	grace, _, _ := unstructured.NestedString(cluster.Object, "spec", "shoot", "spec", "kubernetes", "kubeControllerManager", "nodeMonitorGracePeriod")
	enabled, _, _ := unstructured.NestedBool(cluster.Object, "spec", "shoot", "spec", "hibernation", "enabled")
	hibernated, _, _ := unstructured.NestedBool(cluster.Object, "spec", "shoot", "status", "hibernated")
	if grace != "1m0s" || enabled || !hibernated {
		t.Errorf("a waking shoot with a grace of 1m is %v", cluster.Object["spec"])
	}

	labtest.Must(t, shoot.SetMachinePhase(ctx, "node-1", "Failed"))
	machines, err := custom.Resource(seed.Machines).Namespace(shoot.Namespace).List(ctx, metav1.ListOptions{LabelSelector: "node=node-1"})
	labtest.Must(t, err)
	if len(machines.Items) != 1 {
		t.Fatalf("node-1 has %d machines", len(machines.Items))
	}
	if phase, _, _ := unstructured.NestedString(machines.Items[0].Object, "status", "currentStatus", "phase"); phase != "Failed" {
		t.Errorf("phase = %q, want Failed", phase)
	}

	event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "e"}}
	if _, err := prober.CoreV1().Events(shoot.Namespace).Create(ctx, event, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("create an Event beside the shoot: %v, want Forbidden", err)
	}

	secret, err := prober.CoreV1().Secrets(shoot.Namespace).Get(ctx, seed.SecretName, metav1.GetOptions{})
	labtest.Must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(secret.Data["kubeconfig"])
	labtest.Must(t, err)
	leases := kubernetes.NewForConfigOrDie(config).CoordinationV1().Leases(corev1.NamespaceNodeLease)
	_, err = leases.List(ctx, metav1.ListOptions{})
	labtest.Must(t, err)
	if _, err := leases.Watch(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("watch the shoot's leases: %v, want Forbidden", err)
	}
}
