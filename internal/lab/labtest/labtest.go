// Package labtest gives tests a lab, the shipped binaries, and ways to wait. [Rig] puts
// them together for the tests of every part.
//
// With -short, tests that need a binary are skipped. The test cache does not know
// that a result depends on the binaries, so run such tests with -count=1.
package labtest

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Patience is how long Eventually waits. It is generous because only a failing
// test spends it.
const Patience = 2 * time.Minute

const tailLines = 25

// New returns a lab that is closed when the test ends. If the test has failed,
// the end of each log is printed.
func New(t testing.TB) *lab.Lab {
	t.Helper()
	l, err := lab.New(HoldfastLab(t), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	printed := map[string]bool{}
	printLogs := func() {
		logs, _ := filepath.Glob(filepath.Join(l.LogDir(), "*.log"))
		for _, path := range logs {
			if t.Failed() && !printed[path] {
				printed[path] = true
				t.Logf("%s ends:\n%s", filepath.Base(path), lab.Tail(path, tailLines))
			}
		}
	}
	t.Cleanup(func() {
		// Close fills the logs with broken connections, but adds those of real containers.
		printLogs()
		l.Close()
		printLogs()
	})
	return l
}

// Eventually waits until check returns nil, and ends the test if it never does.
func Eventually(t testing.TB, what string, check Check) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within is Eventually with a limit of the caller's.
func Within(t testing.TB, limit time.Duration, what string, check Check) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	defer cancel()
	if err := lab.Await(ctx, what, check); err != nil {
		t.Fatal(err)
	}
}

// Throughout ends the test if check fails at any time in the next d. It is for
// showing that something does not happen.
func Throughout(t testing.TB, d time.Duration, what string, check Check) {
	t.Helper()
	for start := time.Now(); time.Since(start) < d; time.Sleep(200 * time.Millisecond) {
		if err := check(t.Context()); err != nil {
			t.Fatalf("expected %s for %s, but after %s: %v", what, d, time.Since(start).Round(time.Millisecond), err)
		}
	}
}

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
