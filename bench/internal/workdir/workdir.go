// Package workdir gives a benchmark its labs.
package workdir

import (
	"context"
	"fmt"
	"os"
	"os/exec"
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
	gomod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return nil, fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(gomod)))

	// The path is always the same because go build does not link again what it
	// finds up to date. It is not the tests', which may be building meanwhile.
	d := &Dir{binary: filepath.Join(root, "bin", "bench", "holdfast-lab")}
	build := exec.CommandContext(ctx, "go", "build", "-o", d.binary, "./cmd/holdfast-lab")
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build holdfast-lab: %w\n%s", err, out)
	}
	d.Path, err = os.MkdirTemp("", "bench-")
	return d, err
}

// Lab returns an empty lab in a new directory whose name starts with name.
func (d *Dir) Lab(name string) (*lab.Lab, error) {
	dir, err := os.MkdirTemp(d.Path, name+"-")
	if err != nil {
		return nil, err
	}
	return lab.New(d.binary, dir)
}
