package lab

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

const timeLimit = 3 * time.Minute

const meltdown = ` protected: nodes 10, endpoints 10, failed 0 \| unprotected: nodes 0, endpoints 0`

func TestDemo(t *testing.T) {
	expectOutage(t, []string{"demo"},
		`CUT`,
		`prober: Holding`,
		`kube-controller-manager is scaled from 1 to 0`,
		meltdown,
		`HEAL`,
		`kube-controller-manager is scaled from 0 to 1`,
		`cluster-autoscaler is ready`,
	)
}

func TestDemoControllerManager(t *testing.T) {
	expectOutage(t, []string{"demo", "controller-manager"}, `CUT`, `HoldStarted`, meltdown, `HEAL`, `HoldEnded`)
}

func TestDemoGateway(t *testing.T) {
	expectDemo(t, timeLimit, []string{"demo", "gateway"},
		`KILL`,
		`Fewest Ready nodes +10 of 10`,
		`Kubelets renewing after the kill +10 of 10`,
		`Failed requests +\d\d? of [1-9]\d{2,}`,
		`No node was marked`,
	)
}

func TestDrill(t *testing.T) {
	labtest.Need(t, exec.CommandContext(t.Context(), "unshare", "-rn", "true").Run())
	steps := []string{`First phase`}
	for _, counted := range []string{
		"healed", "Deaths of nodes", "Reboots during a cut", "restarted", "terminated", "frozen",
		"by the sentinel", "Writers of the sentinel killed", "Agents of the sentinel killed", "rotated", "changed", "retuned", "weeded", "its count", "none failed",
	} {
		steps = append(steps, counted+` +[1-9]\d*\n`)
	}
	expectDemo(t, 30*time.Minute, []string{"drill", "--duration=1m", "--seed=1"}, steps...)
}

// expectOutage is for the demos that compare two clusters.
func expectOutage(t *testing.T, args []string, steps ...string) {
	steps = append(steps,
		`First node marked, after the cut +never +\d+s`,
		`Fewest Ready nodes +10 of 10 +0 of 10`,
		`Fewest ready endpoints +10 of 10 +0 of 10`,
		`Ready nodes at the end +10 of 10 +10 of 10`,
		`Failed requests +0 of [1-9]\d+ +[1-9]\d* of`,
	)
	expectDemo(t, timeLimit, args, steps...)
}

func expectDemo(t *testing.T, limit time.Duration, args []string, steps ...string) {
	t.Parallel()
	// The time limit runs from here. A demo is busy only until its first step.
	release := awaitAllCores(t)
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), args...)
	scratch := t.TempDir()
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
	start := time.Now()
	pipe, err := cmd.StdoutPipe()
	labtest.Must(t, err)
	cmd.Stderr = cmd.Stdout
	labtest.Must(t, cmd.Start())
	var out []byte
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		if out = fmt.Appendln(out, lines.Text()); strings.Contains(lines.Text(), steps[0]) {
			release()
		}
	}
	err = cmd.Wait()
	t.Logf("the demo printed:\n%s", out)
	logs, _ := filepath.Glob(filepath.Join(scratch, "*", "logs", "*holdfast*.log")) // kept after a failure
	for _, path := range logs {
		t.Logf("%s ends:\n%s", filepath.Base(path), lab.Tail(path, 15))
	}
	labtest.Must(t, err)
	if took := time.Since(start); took > limit {
		t.Errorf("it took %s, want at most %s", took, limit)
	}

	rest := out
	for _, step := range steps {
		match := regexp.MustCompile(step).FindIndex(rest)
		if match == nil {
			t.Fatalf("it did not go on to print %q", step)
		}
		rest = rest[match[1]:]
	}
	if strings.Contains(string(out), "\x1b") {
		t.Error("it wrote escape codes to a pipe")
	}
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("it left %v behind (%v)", left, err)
	}
}

// Two tests that each held some of the cores would wait for each other.
var takingCores sync.Mutex

// awaitAllCores keeps other clusters from starting, since a demo starts several at once.
func awaitAllCores(t *testing.T) (release func()) {
	takingCores.Lock()
	defer takingCores.Unlock()
	var cores []func()
	for range runtime.GOMAXPROCS(0) {
		cores = append(cores, labtest.AwaitCPU(t))
	}
	return func() {
		for _, release := range cores {
			release()
		}
	}
}
