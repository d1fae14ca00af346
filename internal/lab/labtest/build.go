package labtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/programs"
)

var (
	holdfast    = sync.OnceValues(func() (string, error) { return build("holdfast") })
	holdfastLab = sync.OnceValues(func() (string, error) { return build("holdfast-lab") })
	manager     = sync.OnceValues(func() (string, error) { return build("holdfast-controller-manager") })
	agent       = sync.OnceValues(func() (string, error) { return build("holdfast-sentinel-agent") })
)

// Holdfast returns the path of an up-to-date holdfast binary.
func Holdfast(t testing.TB) string {
	t.Helper()
	return binary(t, holdfast)
}

// HoldfastLab returns the path of an up-to-date holdfast-lab binary.
func HoldfastLab(t testing.TB) string {
	t.Helper()
	return binary(t, holdfastLab)
}

// HoldfastControllerManager returns the path of an up-to-date
// holdfast-controller-manager binary.
func HoldfastControllerManager(t testing.TB) string {
	t.Helper()
	return binary(t, manager)
}

// HoldfastSentinelAgent returns the path of an up-to-date holdfast-sentinel-agent binary.
func HoldfastSentinelAgent(t testing.TB) string {
	t.Helper()
	return binary(t, agent)
}

// Program returns the path of a program that is not built from this module. See [Need].
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := programs.Find(name)
	Need(t, err)
	return path
}

// Need skips the test if err says that the machine lacks something. In CI the test fails.
func Need(t testing.TB, err error) {
	t.Helper()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	Must(t, err)
}

func binary(t testing.TB, build func() (string, error)) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the binaries, which -short does not build")
	}
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// build builds a command into the module's bin directory. The path is always the
// same because go build does not link again what it finds up to date.
func build(command string) (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output() //nolint:noctx // The result is shared by all tests.
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(gomod)))
	scratch := filepath.Join(root, "bin", ".build")
	if err := os.MkdirAll(scratch, 0o755); err != nil {
		return "", err
	}

	// Test packages run side by side. One builds, and the others find it done.
	lock, err := os.Create(filepath.Join(scratch, command+".lock"))
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", lock.Name(), err)
	}

	path := filepath.Join(root, "bin", command)
	cmd := exec.Command("go", "build", "-o", path, "./cmd/"+command) //nolint:noctx // As above.
	cmd.Dir = root
	// From the same file system the binary arrives by a rename, so a running lab
	// never starts half of one.
	cmd.Env = append(os.Environ(), "GOTMPDIR="+scratch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, out)
	}
	return path, nil
}
