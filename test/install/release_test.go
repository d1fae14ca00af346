package install

import (
	"context"
	"debug/buildinfo"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/holdfast-k8s/holdfast/internal/dist"
	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/host"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const module = "github.com/holdfast-k8s/holdfast"

func TestRelease(t *testing.T) {
	labtest.NeedNamespace(t)
	const version = "v1.2.3-test"
	out := t.TempDir()
	release := labtest.AwaitCPU(t)
	labtest.Run(t, checkout, "go", "run", "./cmd/holdfast-release", "--quick", "--output", out, version)
	release()
	labtest.Run(t, out, "sha256sum", "--check", "--strict", "SHA256SUMS")
	checkImage(t, filepath.Join(out, "holdfast_"+version+"_image.tar"), version)
	t.Run("the chart names its image", func(t *testing.T) {
		m := parse(t, newHelm(t, "").run(t, "template", "holdfast", filepath.Join(out, "holdfast-1.2.3-test.tgz"), enable("gateway"), "--set=image.repository=mine"))
		if got := pick[appsv1.Deployment](t, m, "Deployment/holdfast-gateway").Spec.Template.Spec.Containers[0].Image; got != "mine:"+version {
			t.Errorf("got %s", got)
		}
	})

	name := "holdfast_" + version + "_" + strings.Replace(dist.ThisPlatform, "/", "_", 1)
	labtest.Run(t, out, "tar", "-xzf", name+".tar.gz", name+"/holdfast")
	checkProtection(t, filepath.Join(out, name, "holdfast"), version)
}

func TestGoInstall(t *testing.T) {
	labtest.NeedNamespace(t)
	binary, version := goInstall(t)
	checkProtection(t, binary, version)
}

// checkImage runs what each host would, with nothing but the image's files.
func checkImage(t *testing.T, image, version string) {
	layout, root := t.TempDir(), t.TempDir()
	labtest.Run(t, layout, "tar", "-xf", image)
	var manifests []struct{ Layers []string }
	labtest.Must(t, json.Unmarshal([]byte(labtest.ReadFile(t, filepath.Join(layout, "manifest.json"))), &manifests))
	labtest.Run(t, root, "tar", "-xzf", filepath.Join(layout, manifests[0].Layers[0]))

	for command, want := range map[string]string{
		"holdfast --version":                    version,
		"holdfast-controller-manager --version": "holdfast " + version + ", Kubernetes v1.37",
		"kube-controller-manager --version":     "holdfast " + version,
		"holdfast-sentinel-agent --help":        "-node-name",
		"dependency-watchdog prober --help":     "--config-file",
		"dependency-watchdog weeder --help":     "--config-file",
	} {
		words := strings.Fields("/usr/local/bin/" + command)
		cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Chroot: root}
		if out, err := labtest.Output(cmd); err != nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %q and %v, want %q", command, out, err, want)
		}
	}
}

// goInstall installs the last commit from the checkout's own git repository.
func goInstall(t *testing.T) (binary, version string) {
	repository, err := filepath.Abs(checkout)
	labtest.Must(t, err)
	if _, err := os.Stat(filepath.Join(repository, ".git")); err != nil {
		t.Skip("needs a git checkout")
	}
	commit := strings.TrimSpace(labtest.Run(t, repository, "git", "rev-parse", "HEAD"))
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "install", module+"/cmd/holdfast@"+commit)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOBIN="+dir, "GOPRIVATE="+module, "GOPROXY=off", "GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	_, err = labtest.Output(cmd)
	labtest.Must(t, err)

	binary = filepath.Join(dir, "holdfast")
	info, err := buildinfo.ReadFile(binary)
	labtest.Must(t, err)
	t.Cleanup(func() { forget(t, info.Main.Version) })
	return binary, info.Main.Version
}

// forget takes a version of this module out of the module cache, which would grow
// with each commit. With a cache of its own, the test would compile every library again.
func forget(t *testing.T, version string) {
	out, err := labtest.Output(exec.CommandContext(context.Background(), "go", "env", "GOMODCACHE"))
	labtest.Must(t, err)
	cache := strings.TrimSpace(out)
	source := filepath.Join(cache, module+"@"+version)
	labtest.Must(t, filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chmod(path, 0o700)
		}
		return err
	}))
	downloads, _ := filepath.Glob(filepath.Join(cache, "cache/download", module, "@v", version+".*"))
	for _, path := range append(downloads, source) {
		labtest.Must(t, os.RemoveAll(path))
	}
}

// checkProtection takes a cluster with the stock controller manager through an outage.
func checkProtection(t *testing.T, binary, version string) {
	if got := labtest.Run(t, "/", binary, "--version"); !strings.Contains(got, version) {
		t.Errorf("it calls itself %q, want %s", got, version)
	}
	t.Parallel() // Only now, so that no cluster of this package runs beside a build.
	r := newRig(t)
	labtest.Must(t, r.Host.Deploy(t.Context(), host.ControlPlane{Namespace: tenant, Tenant: r.Cluster, ControllerManager: lab.ControllerManagerOptions{
		Grace: labtest.Grace, MonitorPeriod: time.Second, Args: []string{"--controllers=node-lifecycle-controller"},
	}}))
	_, err := r.Cluster.Lab().StartReplica(t.Context(), "prober", lab.Part{
		Binary: binary, Command: "prober", Credentials: r.Cluster.Admin, Args: []string{"--config-file", labtest.WriteFile(t, host.ProberConfig(labtest.Grace))},
	})
	r.Must(err)

	r.CutAll()
	cutAt := time.Now()
	labtest.Eventually(t, "the dependents to be scaled down", r.ScaledTo(tenant, 0))
	r.outlastGrace(cutAt)
	r.HealAll()
	labtest.Eventually(t, "the dependents to be restored", r.ScaledTo(tenant, 1))
}
