// Package workdir gives a benchmark its labs.
package workdir

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// A Dir is a temporary directory of labs. The caller removes it.
type Dir struct {
	// Path is where it is.
	Path string

	binary string
}

// New builds holdfast-lab from the module around the current directory, and
// returns an empty Dir.
func New(ctx context.Context) (*Dir, error) {
	binary, err := Build(ctx, "./cmd/holdfast-lab")
	if err != nil {
		return nil, err
	}
	d := &Dir{binary: binary}
	d.Path, err = os.MkdirTemp("", "bench-")
	return d, err
}

// Build builds a command with the module around the current directory, and
// returns the binary's path. A relative pkg starts at the module's root.
func Build(ctx context.Context, pkg string) (string, error) {
	gomod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(gomod)))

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
	dir, err := os.MkdirTemp(d.Path, name+"-")
	if err != nil {
		return nil, err
	}
	return lab.New(d.binary, dir)
}
