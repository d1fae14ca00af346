package realnodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

const (
	patchDir    = "/etc/kubernetes/patches"
	managerName = "kube-controller-manager"
	// patchedInit is what docs/controller-manager.md has a user add to the cluster's configuration.
	patchedInit = "\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\npatches: {directory: " + patchDir + "}\n"
)

var placeholderImage = regexp.MustCompile(`registry\.example/\S+`)

// PatchControllerManager replaces the stock controller manager with the release's, by the
// steps for kubeadm in docs/controller-manager.md. It returns when the new one leads.
func (k *Kubeadm) PatchControllerManager(ctx context.Context) error {
	if err := k.copyPatches(ctx); err != nil {
		return err
	}
	stored, err := k.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return err
	}
	const configFile = "/cluster.yaml"
	if err := k.controlPlane.WriteFile(configFile, []byte(stored.Data["ClusterConfiguration"]+patchedInit)); err != nil {
		return err
	}
	if err := k.runPhases(ctx, configFile, "control-plane controller-manager"); err != nil {
		return err
	}
	return lab.Await(ctx, "holdfast's controller manager to lead", k.checkPatched)
}

func (k *Kubeadm) copyPatches(ctx context.Context) error {
	checkout, err := lab.ModuleDir(ctx, lab.Module)
	if err != nil {
		return err
	}
	dir := filepath.Join(checkout, "deploy", "kubeadm")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		patch, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		if err := k.controlPlane.WriteFile(patchDir+"/"+entry.Name(), placeholderImage.ReplaceAllLiteral(patch, []byte(releaseImage))); err != nil {
			return err
		}
	}
	return nil
}

// checkPatched takes a Lease that was acquired after the new container started for that
// container's: the kubelet starts it only when the old one has ended.
func (k *Kubeadm) checkPatched(ctx context.Context) error {
	pod, podErr := k.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, managerName+"-"+ControlPlaneNode, metav1.GetOptions{})
	lease, leaseErr := k.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, managerName, metav1.GetOptions{})
	if err := errors.Join(podErr, leaseErr); err != nil {
		return err
	}
	var status corev1.ContainerStatus
	if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 {
		status = statuses[0]
	}
	switch {
	case status.Image != releaseImage || status.State.Running == nil:
		return fmt.Errorf("its container has the image %q, and is %v", status.Image, &status.State)
	case ptr.Deref(lease.Spec.AcquireTime, metav1.MicroTime{}).Time.Before(status.State.Running.StartedAt.Time):
		return errors.New("the stock one still holds the Lease")
	}
	return nil
}

// Helm runs helm against the cluster, and returns its output.
func (k *Kubeadm) Helm(ctx context.Context, args ...string) (string, error) {
	return programs.Run(ctx, "", "helm", append(args, "--kubeconfig="+k.KubeconfigPath())...)
}
