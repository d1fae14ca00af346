package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// kubeadmPod returns the static pod that kubeadm writes with a directory of patches.
func kubeadmPod(t *testing.T, patches, version string) (pod corev1.Pod) {
	t.Helper()
	kubeadm, dir := labtest.Program(t, "kubeadm"), t.TempDir()
	// As in the docs. The address is never dialled; without one, kubeadm wants a default route.
	config := filepath.Join(dir, "cluster.yaml")
	labtest.Must(t, os.WriteFile(config, fmt.Appendf(nil, `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {directory: %s}
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
`, version, patches), 0o600))
	cmd := exec.CommandContext(t.Context(), kubeadm, "init", "phase", "control-plane", "controller-manager", "--dry-run", "--config", config)
	cmd.Env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	manifest, err := os.ReadFile(filepath.Join(dir, "kube-controller-manager.yaml"))
	labtest.Must(t, err)
	labtest.Must(t, yaml.Unmarshal(manifest, &pod))
	return pod
}

func TestManagerKubeadmPatch(t *testing.T) {
	containers := kubeadmPod(t, "../deploy/kubeadm", "v1.34.3").Spec.Containers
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
	for _, patches := range []string{"../deploy/kubeadm", "../deploy/examples/kubeadm"} {
		if before := kubeadmPod(t, patches, "v1.34.1"); reflect.DeepEqual(before, kubeadmPod(t, patches, "v1.34.3")) {
			t.Errorf("%s gives both versions the manifest %v", patches, before)
		}
	}
}

// The steps are run as the docs have them, with programs that only say that they ran.
func TestManagerKubeadmStepsPullFirst(t *testing.T) {
	page, err := os.ReadFile("../docs/controller-manager.md")
	labtest.Must(t, err)
	block := regexp.MustCompile("(?s)\n### kubeadm\n.*?```sh\n(.*?)```").FindSubmatch(page)
	if block == nil {
		t.Fatal("the docs have no steps for kubeadm")
	}
	patches, err := filepath.Abs("../deploy/kubeadm")
	labtest.Must(t, err)
	steps := strings.ReplaceAll(string(block[1]), "/etc/kubernetes/patches", patches)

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
