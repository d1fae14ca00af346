package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Module is holdfast's own.
const Module = "github.com/holdfast-k8s/holdfast"

// ModuleDir returns where one of the modules of this build is. It needs the go command,
// and a working directory in holdfast's module.
func ModuleDir(ctx context.Context, module string) (string, error) {
	var complaint strings.Builder
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Stderr = &complaint
	dir, err := list.Output()
	if err != nil {
		return "", fmt.Errorf("this needs Go, and must run in holdfast's checkout: find module %s: %w: %s", module, err, strings.TrimSpace(complaint.String()))
	}
	return strings.TrimSpace(string(dir)), nil
}

// ModuleFile reads a file in a [ModuleDir].
func ModuleFile(ctx context.Context, module, path string) ([]byte, error) {
	dir, err := ModuleDir(ctx, module)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, path))
}
