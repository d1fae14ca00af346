package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ModuleFile reads a file of one of the modules of this build. It needs the go command,
// and a working directory in holdfast's module.
func ModuleFile(ctx context.Context, module, path string) ([]byte, error) {
	var complaint strings.Builder
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module)
	list.Stderr = &complaint
	dir, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("find module %s: %w: %s", module, err, &complaint)
	}
	return os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), path))
}
