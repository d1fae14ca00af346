package labtest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// AwaitCPU is called before work that keeps a core busy for seconds, such as the start of
// an API server. Across all test packages it admits one such caller for each core, so that
// any number of tests can wait side by side without starving those that measure time.
// release may be called more than once, and is called when the test ends.
func AwaitCPU(t testing.TB) (release func()) {
	t.Helper()
	// The lock files are beside the binaries, which all packages share.
	dir := filepath.Join(filepath.Dir(HoldfastLab(t)), ".build")
	Must(t, lab.Await(t.Context(), "a free core", func(context.Context) (err error) {
		for core := range runtime.GOMAXPROCS(0) {
			var lock *os.File
			if lock, err = os.Create(filepath.Join(dir, fmt.Sprint("core-", core, ".lock"))); err != nil {
				t.Fatal(err)
			}
			release = func() { lock.Close() }
			if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
				break
			}
			release()
		}
		return err
	}))
	t.Cleanup(release)
	return release
}
