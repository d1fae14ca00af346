package labtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Output returns what a command prints, or an error with all of its output.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

// Run returns what a program prints in a directory, and ends the test if it fails.
func Run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	out, err := Output(cmd)
	Must(t, err)
	return out
}

// A CLI runs holdfast's commands with a kubeconfig file.
type CLI struct {
	Test       testing.TB
	Kubeconfig string
}

// Try runs a command line, and returns its output and exit code.
func (c CLI) Try(ctx context.Context, line string) (stdout, stderr string, code int) {
	cmd := exec.CommandContext(ctx, Holdfast(c.Test), strings.Fields(line)...)
	var out, errs bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig), &out, &errs
	_ = cmd.Run() // The exit code says how it went.
	return out.String(), errs.String(), cmd.ProcessState.ExitCode()
}

// AnyCode stands for every exit code in [CLI.Says].
const AnyCode = -2

// Says checks a command's exit code, and that its output has a line for each
// pattern. A pattern that starts with ! must match none.
func (c CLI) Says(line string, code int, patterns ...string) Check {
	return func(ctx context.Context) error {
		stdout, stderr, got := c.Try(ctx, line)
		var errs []error
		if got != code && code != AnyCode {
			errs = append(errs, fmt.Errorf("exit code %d, want %d", got, code))
		}
		for _, pattern := range patterns {
			text, absent := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+text).MatchString(stdout+stderr) == absent {
				errs = append(errs, fmt.Errorf("want %s", pattern))
			}
		}
		if len(errs) > 0 {
			return fmt.Errorf("holdfast %s: %w\n%s%s", line, errors.Join(errs...), stdout, stderr)
		}
		c.Test.Logf("holdfast %s\n%s%s", line, stderr, stdout)
		return nil
	}
}

// DocumentedCommands returns the first shell block under a third-level heading of a page.
func DocumentedCommands(t testing.TB, page, heading string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)\n### " + heading + "\n.*?```sh\n(.*?)```").FindStringSubmatch(ReadFile(t, page))
	if block == nil {
		t.Fatalf("%s has no commands under %q", page, heading)
	}
	return block[1]
}

// KubeadmManifest returns the file of the controller manager's static pod, as kubeadm
// writes it with a directory of patches.
func KubeadmManifest(t testing.TB, patches, version string) string {
	t.Helper()
	// The address is never dialled; without one, kubeadm wants a default route.
	config := WriteFile(t, fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
patches: {directory: %q}
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
`, version, patches))
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), Program(t, "kubeadm"), "init", "phase", "control-plane", "controller-manager", "--dry-run", "--config", config)
	cmd.Env = []string{"KUBEADM_INIT_DRYRUN_DIR=" + dir}
	_, err := Output(cmd)
	Must(t, err)
	return filepath.Join(dir, "kube-controller-manager.yaml")
}
