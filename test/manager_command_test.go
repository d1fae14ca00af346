package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// runManager is for command lines on which it exits by itself.
func runManager(t *testing.T, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastControllerManager(t), args...)
	cmd.Env = []string{}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func TestManagerVersion(t *testing.T) {
	out, err := runManager(t, "--version")
	if err != nil || !regexp.MustCompile(`^holdfast \S+, Kubernetes v1\.37\.\d+\n$`).MatchString(out) {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestManagerRefuses(t *testing.T) {
	old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"gitVersion":"v1.33.5"}`) }))
	defer old.Close()
	for arg, want := range map[string]string{
		"--master=" + old.URL:         "the API server is Kubernetes 1.33, and this build can act as 1.34 to 1.37",
		"--controllers=route":         "cloud controller manager",
		"--port=10252":                "there is no insecure port",
		"--hold-failure-fraction=60":  "--hold-failure-fraction must be more than 0 and at most 1",
		"--hold-failure-fraction=NaN": "--hold-failure-fraction must be",
		"--hold-partial-timeout=0":    `or "never"`,
		"--no-such-flag":              "unknown flag",
		"stray":                       `unexpected argument "stray"`,
	} {
		if out, err := runManager(t, arg); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v and %q, want %q", arg, err, out, want)
		}
	}
}

// In the table of options, a flag that is struck out must be refused with advice,
// and one in the second column must be taken.
func TestManagerOptionsTable(t *testing.T) {
	page, err := os.ReadFile("../docs/controller-manager-options.md")
	labtest.Must(t, err)
	help, err := runManager(t, "--help")
	labtest.Must(t, err)

	flags := regexp.MustCompile("(?m)(?:^\\|[^|]+\\| |, )(~~)?`(--[a-z0-9-]+)`").FindAllStringSubmatch(string(page), -1)
	if len(flags) < 70 {
		t.Fatalf("found only %d flags in the table", len(flags))
	}
	for _, match := range flags {
		removed, flag := match[1] != "", match[2]
		if !removed && strings.Contains(help, flag+" ") {
			continue
		}
		// Deprecated flags are taken, but not listed.
		out, _ := runManager(t, flag+"=0", "--version")
		if removed != strings.Contains(out, flag+" has been removed") || strings.Contains(out, "unknown flag") {
			t.Errorf("%s, which the table calls removed: %t, gives %q", flag, removed, out)
		}
	}
}

func TestManagerKubeadmPatch(t *testing.T) {
	kubeadm := labtest.Program(t, "HOLDFAST_TEST_KUBEADM", "kubeadm")
	dir := t.TempDir()
	// As in the docs. The address is never dialled; without one, kubeadm wants a default route.
	config := filepath.Join(dir, "cluster.yaml")
	labtest.Must(t, os.WriteFile(config, []byte(`apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {directory: ../deploy/kubeadm}
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
`), 0o600))
	cmd := exec.CommandContext(t.Context(), kubeadm, "init", "phase", "control-plane", "controller-manager", "--dry-run", "--config", config)
	cmd.Env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	manifest, err := os.ReadFile(filepath.Join(dir, "kube-controller-manager.yaml"))
	labtest.Must(t, err)
	var pod corev1.Pod
	labtest.Must(t, yaml.Unmarshal(manifest, &pod))
	if len(pod.Spec.Containers) != 1 || !strings.Contains(pod.Spec.Containers[0].Image, "holdfast-controller-manager") {
		t.Fatalf("the patch has not changed the image:\n%s", manifest)
	}
	if c := pod.Spec.Containers[0].SecurityContext; c == nil || c.RunAsUser == nil || *c.RunAsUser != 0 {
		t.Errorf("the image's user could not read root's keys:\n%s", manifest)
	}
	if out, err := runManager(t, append(pod.Spec.Containers[0].Command[1:], "--version")...); err != nil {
		t.Errorf("kubeadm's flags are not all taken: %s", out)
	}
}
