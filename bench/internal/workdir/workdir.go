// Package workdir gives a benchmark its labs.
package workdir

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A Dir is a temporary directory of labs.
type Dir struct{ path, binary string }

// With builds holdfast-lab, and calls run with an empty Dir. It removes that
// afterwards, unless run fails: then the error says where the logs are.
func With(ctx context.Context, run func(*Dir) error) error {
	binary, err := Build(ctx, "./cmd/holdfast-lab")
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	if err := run(&Dir{dir, binary}); err != nil {
		return fmt.Errorf("%w\nthe logs are kept in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

// Build builds a command with the module around the current directory, and
// returns the binary's path. A relative pkg starts at the module's root.
func Build(ctx context.Context, pkg string) (string, error) {
	root, err := lab.ModuleDir(ctx, lab.Module)
	if err != nil {
		return "", err
	}

	// The path is always the same because go build does not link again what it
	// finds up to date. It is not the tests', which may be building meanwhile.
	binary := filepath.Join(root, "bin", "bench", path.Base(pkg))
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, pkg)
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return binary, nil
}

// Lab returns an empty lab in a new directory whose name starts with name.
func (d *Dir) Lab(name string) (*lab.Lab, error) {
	dir, err := os.MkdirTemp(d.path, name+"-")
	if err != nil {
		return nil, err
	}
	return lab.New(d.binary, dir)
}

// Rerun builds the lab, and then has rerun start this program again in a network namespace.
// It exits with the status of that process, which has said why.
func Rerun(ctx context.Context, rerun func(context.Context) (status int, err error)) error {
	// No module can be downloaded from inside.
	log.Print("building holdfast-lab")
	if _, err := Build(ctx, "./cmd/holdfast-lab"); err != nil {
		return err
	}
	status, err := rerun(ctx)
	if status != 0 {
		os.Exit(status)
	}
	return err
}
