package realnodes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	image, err := k.replaceControllerManager(ctx)
	if err == nil && image != releaseImage {
		return fmt.Errorf("after the patch the controller manager's image is %s", image)
	}
	return err
}

// ReconfigureControllerManager adds flags to the controller manager's, and returns when it
// leads again.
func (k *Kubeadm) ReconfigureControllerManager(ctx context.Context, flags ...string) error {
	k.managerFlags = append(k.managerFlags, flags...)
	if err := errors.Join(k.writeConfig(ctx), k.runPhases(ctx, kubeadmConfigFile, "upload-config kubeadm")); err != nil {
		return err
	}
	_, err := k.replaceControllerManager(ctx)
	return err
}

// replaceControllerManager writes the manifest again from the cluster's configuration and
// the patches. It returns the image that the new container runs.
func (k *Kubeadm) replaceControllerManager(ctx context.Context) (image string, err error) {
	stored, err := k.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, "kubeadm-config", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	const configFile = "/cluster.yaml"
	if err := errors.Join(k.controlPlane.Mkdir(patchDir), k.controlPlane.WriteFile(configFile, []byte(stored.Data["ClusterConfiguration"]+patchedInit))); err != nil {
		return "", err
	}
	since := time.Now().Truncate(time.Second) // as a container's status has it
	if err := k.runPhases(ctx, configFile, "control-plane controller-manager"); err != nil {
		return "", err
	}
	err = lab.Await(ctx, "the new controller manager to lead", func(ctx context.Context) (err error) {
		image, err = k.checkLeading(ctx, since)
		return err
	})
	return image, err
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

// checkLeading takes a Lease that was acquired after the new container started for that
// container's: the kubelet starts it only when the old one has ended.
func (k *Kubeadm) checkLeading(ctx context.Context, since time.Time) (image string, err error) {
	pod, podErr := k.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, managerName+"-"+ControlPlaneNode, metav1.GetOptions{})
	lease, leaseErr := k.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, managerName, metav1.GetOptions{})
	if err := errors.Join(podErr, leaseErr); err != nil {
		return "", err
	}
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil && !running.StartedAt.Time.Before(since) {
			if lease.Spec.AcquireTime.Time.Before(running.StartedAt.Time) {
				return "", errors.New("the old one still holds the Lease")
			}
			return status.Image, nil
		}
	}
	return "", fmt.Errorf("it has not started: %v", pod.Status.ContainerStatuses)
}

// Helm runs helm against the cluster, and returns its output.
func (k *Kubeadm) Helm(ctx context.Context, args ...string) (string, error) {
	return programs.Run(ctx, "", "helm", append(args, "--kubeconfig="+k.KubeconfigPath())...)
}
