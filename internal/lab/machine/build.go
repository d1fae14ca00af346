package machine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/holdfast-k8s/holdfast/internal/lab"
)

// Build returns a command of this module as a static program, which runs on any disk and
// in any image. pkg is its path in the checkout.
func Build(ctx context.Context, pkg string) ([]byte, error) {
	checkout, err := lab.ModuleDir(ctx, lab.Module)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(diskDir, "build-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, "program")
	// A release has the same flags, and so shares the compiler's cache.
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-trimpath", "-o", program, "./"+pkg)
	cmd.Dir, cmd.Env = checkout, append(os.Environ(), "CGO_ENABLED=0", "GOTMPDIR="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", pkg, err, out)
	}
	return os.ReadFile(program)
}
