package lab

import (
	"context"
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// TestRealUp uses the lab as a person does: from outside its namespaces, with kubectl.
func TestRealUp(t *testing.T) {
	labtest.Need(t, realnodes.Check())
	settings := machineSettings(t)
	up := startLabUp(t, "--real", "--nodes=2", "--grace=12s", "--renewal=2s", "--controller-manager=holdfast")
	// The commands that it has printed run as they are, but for the faults.
	printed := regexp.MustCompile(`(?m)^(Install|Cut kubelets|The lab|  holdfast-lab) .*`).ReplaceAllString(up.banner, "")
	exports, _, _ := strings.Cut(printed, "kubectl get")
	home := "export HOME=" + t.TempDir() + "\n"
	labtest.Run(t, "", "sh", "-ec", home+printed)
	await := func(want, command string) (out string) {
		t.Helper()
		labtest.Eventually(t, want, func(ctx context.Context) (err error) {
			out, err = labtest.Output(exec.CommandContext(ctx, "sh", "-ec", home+exports+"kubectl "+command))
			return labtest.Expect(err, regexp.MustCompile(want).MatchString(out), "kubectl %s printed %q", command, out)
		})
		return out
	}
	await(`holdfast-gateway +2/2`, "get deployments")
	await(`holdfast v0.0.0-lab`, "exec -n kube-system kube-controller-manager-control-plane -- kube-controller-manager --version")
	pod := await(`^web-`, "get pods -l app=web --field-selector=spec.nodeName=node-0 -o 'jsonpath={.items[0].metadata.name}'")

	up.expect(t, "killed a container of default/"+pod, "crash", pod)
	await(`1/1 +Running +1 `, "get pod "+pod)
	up.expect(t, "the probe fails", "fail-readiness", pod)
	await(`0/1 +Running`, "get pod "+pod)
	up.expect(t, "the probe passes", "pass-readiness", pod)
	await(`1/1 +Running`, "get pod "+pod)
	up.expect(t, "cut off the kube-proxies and pods of node-0\nlab: 0 of 2", "cut", "node-0", "--clients=kube-proxies,pods", "--hang")
	up.expect(t, "partitioned off node-0", "partition", "1")
	up.expect(t, "healed node-0, node-1", "heal")
	up.expect(t, "restarted the kubelet of node-0", "restart-kubelet", "node-0")
	up.expect(t, "powered off node-1", "power-off", "node-1")
	await(`node-0 +Ready.*\nnode-1 +NotReady`, "get nodes")
	up.expect(t, "booted node-1", "reboot", "node-1")
	await(`node-0 +Ready.*\nnode-1 +Ready`, "get nodes")

	processes := up.processes(t, 1)
	if routes := labtest.ReadFile(t, processes[0]+"/net/route"); regexp.MustCompile(`(?m)^\S+\t00000000\t`).MatchString(routes) {
		t.Errorf("the lab's namespace has a way out:\n%s", routes)
	}
	if now := machineSettings(t); !maps.Equal(now, settings) {
		t.Errorf("the machine's settings were %v, and are %v", settings, now)
	}
	up.Kill()
	awaitProcessesGone(t, processes)
	up.expectNoFiles(t)
}

func TestRealDemo(t *testing.T) {
	labtest.Need(t, realnodes.Check())
	// The demo itself gives up after six minutes. That does not count the build.
	expectDemo(t, 20*time.Minute, []string{"demo", "real"}, `CUT: for 1m15s, 3 of the 4 workers`, `HoldStarted`, `HEAL`, `HoldEnded`,
		`First node marked, after the cut +never +\d+s`,
		`Fewest Ready nodes +5 of 5 +2 of 5`,
		`Fewest ready endpoints +3 of 3 +0 of 3`,
		`Ready nodes at the end +5 of 5 +5 of 5`,
		`Failed requests +0 of [1-9]\d{3} +[1-9]\d* of`,
	)
}

func TestRealDemoSentinel(t *testing.T) {
	labtest.Need(t, realnodes.Check())
	// Speed is for bench/sentinel. Without the sentinel no endpoint can go in under 40 s.
	expectDemo(t, 20*time.Minute, []string{"demo", "sentinel", "--failover-limit=35s"},
		`CUT: for 1m5s, 3 of the 4 workers' kubelets and pods`, `through an agent`, `HoldStarted`, `HEAL`, `HoldEnded`, `POWER LOSS`,
		`First node marked, after the cut +never +\d+s`,
		`Fewest Ready nodes +5 of 5 +2 of 5`,
		`Fewest ready endpoints +3 of 3 +0 of 3`,
		`Failed requests in the cut +0 of [1-9]\d{3} +[1-9]\d* of`,
		`endpoint gone after +[\d.]+s +\d[\dm.]+s`,
	)
}

func TestMissingProgramsGetOneMessage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), "up", "--real")
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH="}
	out, err := cmd.CombinedOutput()
	if err == nil || strings.Count(string(out), "\n") != 1 || !regexp.MustCompile(`install-programs|need Linux`).Match(out) {
		t.Errorf("it ended with %v, and said %q", err, out)
	}
}

// machineSettings are those that a kubelet and a kube-proxy would change if they could.
func machineSettings(t *testing.T) map[string]string {
	settings := map[string]string{}
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "net/netfilter/nf_conntrack_max", "net/netfilter/nf_conntrack_buckets",
	} {
		settings[name] = labtest.ReadFile(t, "/proc/sys/"+name)
	}
	return settings
}
