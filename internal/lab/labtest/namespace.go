package labtest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/holdfast-k8s/holdfast/internal/lab/netns"
	"github.com/holdfast-k8s/holdfast/internal/lab/realnodes"
)

// errNoNamespace is why the tests are not in a namespace of their own.
var errNoNamespace = errors.New("TestMain does not call labtest.MainInNamespace")

// MainInNamespace is the TestMain of a package whose tests call NeedNamespace.
func MainInNamespace(m *testing.M) { mainAgain(m, netns.Rerun) }

// MainOnRealNodes is the TestMain of a package whose tests start real nodes, after NeedNamespace.
func MainOnRealNodes(m *testing.M) {
	mainAgain(m, func(ctx context.Context) (int, error) {
		if err := realnodes.Check(); err != nil {
			return 0, fmt.Errorf("%w for real nodes: %w", netns.ErrUnavailable, err)
		}
		return netns.RerunAsRoot(ctx)
	})
}

func mainAgain(m *testing.M, rerun func(context.Context) (exitCode int, err error)) {
	flag.Parse()
	switch {
	case testing.Short():
	case netns.Inside():
		errNoNamespace = netns.SetUp()
	default:
		// No module can be downloaded from inside.
		for _, build := range []func() (string, error){holdfast, holdfastLab} {
			if _, err := build(); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
		}
		var code int
		if code, errNoNamespace = rerun(context.Background()); errNoNamespace == nil {
			os.Exit(code)
		}
	}
	os.Exit(m.Run())
}

// NeedNamespace lets a test go on only where the ranges of [netns] are local. On a
// system without namespaces the test is skipped, but in CI it fails.
func NeedNamespace(t testing.TB) {
	t.Helper()
	switch {
	case testing.Short():
		t.Skip("needs a network namespace, which -short does not create")
	case errors.Is(errNoNamespace, netns.ErrUnavailable):
		Need(t, errNoNamespace)
	case errNoNamespace != nil:
		t.Fatal(errNoNamespace)
	}
}
