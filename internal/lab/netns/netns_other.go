//go:build !linux

package netns

import (
	"context"
	"fmt"
	"os"
	"runtime"
)

// Rerun needs Linux.
func Rerun(context.Context) (exitCode int, err error) {
	return 0, fmt.Errorf("%w on %s", ErrUnavailable, runtime.GOOS)
}

// RerunAsRoot needs Linux.
func RerunAsRoot(ctx context.Context, _ ...*os.File) (exitCode int, err error) { return Rerun(ctx) }

// SetUp needs Linux.
func SetUp() error { return ErrUnavailable }
