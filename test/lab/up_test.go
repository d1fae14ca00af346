package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/holdfast-k8s/holdfast/internal/lab"
	"github.com/holdfast-k8s/holdfast/internal/lab/labtest"
)

func TestLabUp(t *testing.T) {
	t.Parallel()
	up := startLabUp(t, "--nodes", "4", "--zones", "a,b", "--grace", "8s", "--renewal", "1s")
	cluster := &lab.Cluster{Client: kubernetes.NewForConfigOrDie(up.config)}
	awaitNotReady := func(want ...string) {
		t.Helper()
		labtest.Eventually(t, fmt.Sprintf("exactly %v to be NotReady", want), func(ctx context.Context) error {
			ready, notReady, err := cluster.ReadyNodes(ctx)
			return labtest.Expect(err, len(ready) == 4-len(want) && slices.Equal(notReady, want), "the NotReady nodes are %v", notReady)
		})
	}
	awaitNotReady()

	up.expect(t, "2 of 4 nodes are cut off", "cut", "50%")
	awaitNotReady("node-0", "node-1")
	up.expect(t, "3 of 4 nodes are cut off", "cut", "--zone", "b", "--hang")
	up.expect(t, "2 of 4 nodes are cut off", "heal", "node-0")
	awaitNotReady("node-1", "node-3")
	up.expectFailure(t, `no node is named "node-9"`, "cut", "node-0", "node-9")
	up.expectFailure(t, `no node is in zone "c"`, "cut", "--zone", "c")
	up.expectFailure(t, `no cluster is named "other"`, "heal", "--cluster", "other")
	up.expectFailure(t, "already running", "up")
	up.expect(t, "0 of 4 nodes are cut off", "heal")
	awaitNotReady()

	stranger := kubernetes.NewForConfigOrDie(rest.AnonymousClientConfig(up.config))
	if _, err := stranger.Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
		t.Errorf("a client without credentials got %v, want Unauthorized", err)
	}

	servers := up.processes(t, 4)
	up.Kill()
	awaitProcessesGone(t, servers)
	up.expectFailure(t, "no lab is running", "heal")
}

func TestLabHost(t *testing.T) {
	t.Parallel()
	up := startLabUp(t, "--tenants", "1", "--nodes", "2")
	secrets, err := kubernetes.NewForConfigOrDie(up.config).CoreV1().Secrets("tenant-0").
		List(t.Context(), metav1.ListOptions{LabelSelector: "holdfast.dev/tenant=tenant-0"})
	labtest.Must(t, err)
	if len(secrets.Items) != 1 {
		t.Errorf("the tenant is enrolled by %d Secrets, want one", len(secrets.Items))
	}
	up.expect(t, "tenant-0: 1 of 2 nodes are cut off", "cut", "1", "--cluster", "tenant-0")

	servers := up.processes(t, 8)
	labtest.Must(t, up.Signal(os.Interrupt))
	labtest.Must(t, up.Wait(t.Context()))
	awaitProcessesGone(t, servers)
	up.expectNoFiles(t)
}

func TestLabBadInput(t *testing.T) {
	t.Parallel()
	up := labUp{dir: t.TempDir()}
	up.expectFailure(t, "no lab is running", "cut", "70%")
	up.expectFailure(t, "say which nodes", "cut")
	up.expectFailure(t, "--nodes must be", "up", "--nodes", "0")
	up.expectFailure(t, "--renewal must be", "up", "--renewal", "1500ms")
	up.expectFailure(t, "--grace (5s) must be longer", "up", "--grace", "5s")
	up.expectFailure(t, "--zones", "up", "--zones", "a,b c")
}

// On Linux the kernel would kill a component too. Elsewhere this is all there is.
func TestLabLifeline(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), string(lab.Etcd))
	cmd.Dir = t.TempDir()
	lifeline, err := cmd.StdinPipe()
	labtest.Must(t, err)
	labtest.Must(t, cmd.Start())
	labtest.Eventually(t, "etcd to listen", func(context.Context) error {
		_, err := os.Stat(filepath.Join(cmd.Dir, lab.EtcdSocket))
		return err
	})
	labtest.Must(t, lifeline.Close())
	_ = cmd.Wait() // That it returns is the point.
}

// labUp is a running `holdfast-lab up`.
type labUp struct {
	*lab.Process
	dir string
	// banner is what it printed.
	banner string
	config *rest.Config // from the kubeconfig that it printed
}

func startLabUp(t *testing.T, flags ...string) labUp {
	t.Helper()
	defer labtest.AwaitCPU(t)()
	up := labUp{dir: t.TempDir()}
	var err error
	up.Process, err = labtest.New(t).Start("up", labtest.HoldfastLab(t), append([]string{"up", "--dir", up.dir}, flags...)...)
	labtest.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute) // With --real it may have to compile a release.
	defer cancel()
	banner := regexp.MustCompile(`(?s)export KUBECONFIG=(\S+).*The lab is up`)
	labtest.Must(t, up.Await(ctx, "the lab", func(context.Context) (err error) {
		match := banner.FindStringSubmatch(lab.Tail(up.LogPath(), 100))
		if match == nil {
			return errors.New("it has not said that it is up")
		}
		up.banner = match[0]
		up.config, err = clientcmd.BuildConfigFromFlags("", match[1])
		return err
	}))
	return up
}

func (up labUp) expect(t *testing.T, want string, args ...string) {
	t.Helper()
	if out, err := up.run(t, args); err != nil || !strings.Contains(out, want) {
		t.Fatalf("holdfast-lab %v: %v, %q; want success and %q", args, err, out, want)
	}
}

func (up labUp) expectFailure(t *testing.T, want string, args ...string) {
	t.Helper()
	if out, err := up.run(t, args); err == nil || !strings.Contains(out, want) {
		t.Errorf("holdfast-lab %v: %v, %q; want failure and %q", args, err, out, want)
	}
}

func (up labUp) run(t *testing.T, args []string) (string, error) {
	out, err := exec.CommandContext(t.Context(), labtest.HoldfastLab(t), append(args, "--dir", up.dir)...).CombinedOutput()
	return string(out), err
}

func (up labUp) expectNoFiles(t *testing.T) {
	t.Helper()
	if _, err := os.Stat(filepath.Join(up.dir, "work")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the lab's data is still there: %v", err)
	}
}

// processes returns the /proc entries of the lab's children, of which there must be want,
// and then those of their descendants.
func (up labUp) processes(t *testing.T, want int) []string {
	t.Helper()
	if runtime.GOOS != "linux" {
		return nil
	}
	entries, err := filepath.Glob("/proc/[0-9]*")
	labtest.Must(t, err)
	children := map[string][]string{}
	for _, entry := range entries {
		if pid, running := parentOfProcess(entry); running {
			parent := fmt.Sprint("/proc/", pid)
			children[parent] = append(children[parent], entry)
		}
	}
	found := children[fmt.Sprint("/proc/", up.PID())]
	if len(found) != want {
		t.Fatalf("the lab has the children %v, want %d", found, want)
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

func awaitProcessesGone(t *testing.T, entries []string) {
	t.Helper()
	labtest.Eventually(t, "the lab's servers to be gone", func(context.Context) error {
		for _, entry := range entries {
			if _, running := parentOfProcess(entry); running {
				return fmt.Errorf("%s still runs", entry)
			}
		}
		return nil
	})
}

// parentOfProcess reads a /proc entry. A zombie does not count as running: in a
// container there may be no init that reaps it.
func parentOfProcess(entry string) (pid int, running bool) {
	stat, err := os.ReadFile(filepath.Join(entry, "stat"))
	if err != nil {
		return 0, false
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	pid, err = strconv.Atoi(fields[1])
	return pid, err == nil && fields[0] != "Z"
}
