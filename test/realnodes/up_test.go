package realnodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

// TestRealUp uses the lab as a person does: from outside its namespaces, with kubectl.
func TestRealUp(t *testing.T) {
	labtest.NeedNamespace(t)
	settings, dir := machineSettings(t), t.TempDir()
	up, err := labtest.New(t).Start("up", labtest.HoldfastLab(t), "up", "--real", "--dir", dir,
		"--nodes=2", "--grace=12s", "--renewal=2s", "--controller-manager=holdfast")
	labtest.Must(t, err)
	var printed, kubeconfig string
	// It may have to compile a release first.
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	labtest.Must(t, up.Await(ctx, "the lab", func(context.Context) error {
		match := regexp.MustCompile(`(?s)(export KUBECONFIG=(\S+).*)Cut kubelets.*The lab is up`).FindStringSubmatch(lab.Tail(up.LogPath(), 100))
		if match == nil {
			return errors.New("it has not said that it is up")
		}
		printed, kubeconfig = match[1], match[2]
		return nil
	}))
	t.Parallel() // The build would starve the other tests.

	kubectl := command{labtest.Program(t, "kubectl"), "--kubeconfig=" + kubeconfig, "--cache-dir=" + t.TempDir()}
	fault := func(want string, args ...string) {
		t.Helper()
		labtest.Must(t, command{labtest.HoldfastLab(t), "--dir", dir}.prints(want, args...)(t.Context()))
	}
	await := func(want string, args ...string) {
		t.Helper()
		labtest.Eventually(t, want, kubectl.prints(want, args...))
	}
	script := "HOME=" + t.TempDir() + "\n" + regexp.MustCompile(`(?m)^Install .*`).ReplaceAllString(printed, "")
	labtest.Must(t, command{"sh", "-ec"}.prints(`STATUS: deployed`, script)(t.Context()))
	await(`holdfast-gateway +2/2`, "get", "deployments")
	await(`holdfast v0.0.0-lab`, "exec", "--namespace=kube-system", "kube-controller-manager-control-plane", "--", "kube-controller-manager", "--version")
	pod, err := kubectl.run(t.Context(), "get", "pods", "--selector=app=web", "--field-selector=spec.nodeName=node-0", "--output=jsonpath={.items[0].metadata.name}")
	labtest.Must(t, err)

	fault("killed a container of default/"+pod, "crash", pod)
	await(`1/1 +Running +1 `, "get", "pod", pod)
	fault("the probe fails", "fail-readiness", pod)
	await(`0/1 +Running`, "get", "pod", pod)
	fault("the probe passes", "pass-readiness", pod)
	await(`1/1 +Running`, "get", "pod", pod)
	fault("cut off the kube-proxies and pods of node-0\n.* 0 of 2", "cut", "node-0", "--clients=kube-proxies,pods", "--hang")
	fault("partitioned off node-0", "partition", "1")
	fault("healed node-0, node-1", "heal")
	fault("restarted the kubelet of node-0", "restart-kubelet", "node-0")
	fault("powered off node-1", "power-off", "node-1")
	await(`node-0 +Ready.*\nnode-1 +NotReady`, "get", "nodes")
	fault("booted node-1", "reboot", "node-1")
	await(`node-0 +Ready.*\nnode-1 +Ready`, "get", "nodes")

	processes := descendants(t, up.PID())
	if routes := read(t, fmt.Sprintf("/proc/%d/net/route", processes[0])); regexp.MustCompile(`(?m)^\S+\t00000000\t`).Match(routes) {
		t.Errorf("the lab's namespace has a way out:\n%s", routes)
	}
	if now := machineSettings(t); !maps.Equal(now, settings) {
		t.Errorf("the machine's settings were %v, and are %v", settings, now)
	}
	up.Kill()
	labtest.Eventually(t, "nothing to be left", func(context.Context) error {
		for _, pid := range processes {
			if parentOf(pid) != 0 {
				return fmt.Errorf("process %d still runs", pid)
			}
		}
		if _, err := os.Stat(filepath.Join(dir, "work")); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the lab's files are still there: %w", err)
		}
		return nil
	})
}

func TestMissingProgramsGetOneMessage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), "up", "--real")
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH="}
	out, err := cmd.CombinedOutput()
	if err == nil || strings.Count(string(out), "\n") != 1 || !regexp.MustCompile(`install-programs|need Linux`).Match(out) {
		t.Errorf("it ended with %v, and said %q", err, out)
	}
}

// A command is a program with its first arguments.
type command []string

func (c command) run(ctx context.Context, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, c[0], slices.Concat(c[1:], args)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", args, err, out)
	}
	return string(out), err
}

func (c command) prints(pattern string, args ...string) check {
	return func(ctx context.Context) error {
		out, err := c.run(ctx, args...)
		if err == nil && !regexp.MustCompile(pattern).MatchString(out) {
			return fmt.Errorf("%q printed %q", args, out)
		}
		return err
	}
}

// machineSettings are those that a kubelet and a kube-proxy would change if they could.
func machineSettings(t *testing.T) map[string]string {
	settings := map[string]string{}
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "net/netfilter/nf_conntrack_max", "net/netfilter/nf_conntrack_buckets",
	} {
		settings[name] = string(read(t, "/proc/sys/"+name))
	}
	return settings
}

// descendants returns the children of a process, then theirs, and so on.
func descendants(t *testing.T, root int) []int {
	entries, err := os.ReadDir("/proc")
	labtest.Must(t, err)
	children := map[int][]int{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			children[parentOf(pid)] = append(children[parentOf(pid)], pid)
		}
	}
	found := children[root]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	if len(found) < 20 {
		t.Fatalf("the lab has only the processes %v", found)
	}
	return found
}

// parentOf returns 0 for a process that has ended, even if nobody has reaped it.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	var state string
	if _, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent); err != nil || state == "Z" {
		return 0
	}
	return parent
}
