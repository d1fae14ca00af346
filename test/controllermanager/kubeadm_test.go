package controllermanager

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// kubeadmPod returns the static pod that kubeadm writes with a directory of patches.
func kubeadmPod(t *testing.T, patches, version string) (pod corev1.Pod) {
	t.Helper()
	labtest.Must(t, yaml.Unmarshal([]byte(labtest.ReadFile(t, labtest.KubeadmManifest(t, patches, version))), &pod))
	return pod
}

func TestManagerKubeadmPatch(t *testing.T) {
	containers := kubeadmPod(t, "../../deploy/kubeadm", "v1.34.3").Spec.Containers
	if len(containers) != 1 || !strings.Contains(containers[0].Image, "holdfast-controller-manager") {
		t.Fatalf("the patch has not changed the image: %v", containers)
	}
	if c := containers[0].SecurityContext; c == nil || c.RunAsUser == nil || *c.RunAsUser != 0 {
		t.Errorf("with %v, the image's user could not read root's keys", c)
	}
	if out, err := runManager(t, append(containers[0].Command[1:], "--version")...); err != nil {
		t.Errorf("kubeadm's flags are not all taken: %s", out)
	}
}

// kubeadm renews controller-manager.conf, and restarts the pod, only if an upgrade
// changes the manifest. TestUpstreamIsAsReviewed watches that rule.
func TestManagerKubeadmUpgradeChangesTheManifest(t *testing.T) {
	for _, patches := range []string{"../../deploy/kubeadm", "../../deploy/examples/kubeadm"} {
		if before := kubeadmPod(t, patches, "v1.34.1"); reflect.DeepEqual(before, kubeadmPod(t, patches, "v1.34.3")) {
			t.Errorf("%s gives both versions the manifest %v", patches, before)
		}
	}
}

// The steps are run as the docs have them, with programs that only say that they ran.
func TestManagerKubeadmStepsPullFirst(t *testing.T) {
	patches, err := filepath.Abs("../../deploy/kubeadm")
	labtest.Must(t, err)
	steps := strings.ReplaceAll(labtest.DocumentedCommands(t, "../../docs/controller-manager.md", "kubeadm"), "/etc/kubernetes/patches", patches)

	const pull = "crictl pull registry.example/holdfast-controller-manager:1.37\n"
	for status, want := range []string{pull + "kubeadm init\n", pull} {
		programs := fmt.Sprintf("crictl() { echo crictl $*; return %d; }; kubectl() { :; }; kubeadm() { echo kubeadm $1; }\n", status)
		cmd := exec.CommandContext(t.Context(), "sh", "-c", programs+steps)
		cmd.Dir = t.TempDir()
		if out, _ := cmd.CombinedOutput(); string(out) != want {
			t.Errorf("when the pull exits with %d, the steps run %q, want %q", status, out, want)
		}
	}
}
