package host

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// The Deployments of a control plane, named as in Gardener.
const (
	ControllerManager        = "kube-controller-manager"
	MachineControllerManager = "machine-controller-manager"
	ClusterAutoscaler        = "cluster-autoscaler"
)

const (
	image     = "holdfast.invalid/control-plane"
	nameLabel = "app.kubernetes.io/name"
	// terminationGraceSeconds is long, so that the Pace decides when a pod stops.
	terminationGraceSeconds = 24 * 60 * 60
)

// A ControlPlane is the part of a tenant that runs in the host.
type ControlPlane struct {
	// Namespace is created if need be.
	Namespace string
	// Prefix goes before each Deployment's name, so that tenants can share a namespace.
	Prefix string
	// Tenant is the cluster whose controller manager the Deployment of that name
	// runs. It should have no other. Nil makes the Deployment a stand-in, as the
	// other two always are.
	Tenant *lab.Cluster
	// ControllerManager configures that process.
	ControllerManager lab.ControllerManagerOptions
}

// Deployments returns the names of the three Deployments.
func (cp ControlPlane) Deployments() []string {
	return []string{cp.Prefix + ControllerManager, cp.Prefix + MachineControllerManager, cp.Prefix + ClusterAutoscaler}
}

// Deploy creates a control plane's Deployments with one replica each, and returns
// when they are ready.
func (h *Host) Deploy(ctx context.Context, cp ControlPlane) error {
	if err := h.EnsureNamespace(ctx, cp.Namespace); err != nil {
		return err
	}
	if cp.Tenant != nil {
		h.workload(cp.Namespace, cp.Prefix+ControllerManager).setLauncher(func(ctx context.Context) (*lab.Process, error) {
			return cp.Tenant.StartControllerManager(ctx, cp.ControllerManager)
		})
	}
	client := h.Client.AppsV1().Deployments(cp.Namespace)
	for _, name := range cp.Deployments() {
		d := Deployment(name)
		if grace := cp.ControllerManager.Grace; grace != 0 && name == cp.Prefix+ControllerManager {
			// The process is not started from these. They are for holdfast doctor to read.
			d.Spec.Template.Spec.Containers[0].Args = []string{"--node-monitor-grace-period=" + grace.String()}
		}
		if _, err := client.Create(ctx, d, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create Deployment %s/%s: %w", cp.Namespace, name, err)
		}
	}
	return lab.Await(ctx, "the control plane in "+cp.Namespace, func(ctx context.Context) error {
		for _, name := range cp.Deployments() {
			d, err := client.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if d.Status.ReadyReplicas < *d.Spec.Replicas {
				return fmt.Errorf("%s is not ready", name)
			}
		}
		return nil
	})
}

// Deployment returns a Deployment of one replica that obeys SetPace on any host.
func Deployment(name string) *appsv1.Deployment {
	labels := map[string]string{nameLabel: name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					Containers:                    []corev1.Container{{Name: "main", Image: image}},
					TerminationGracePeriodSeconds: new(int64(terminationGraceSeconds)),
				},
			},
		},
	}
}
