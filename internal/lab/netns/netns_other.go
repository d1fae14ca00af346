//go:build !linux

package netns

import (
	"context"
	"fmt"
	"runtime"
)

// Rerun needs Linux.
func Rerun(context.Context) (exitCode int, err error) {
	return 0, fmt.Errorf("%w on %s", ErrUnavailable, runtime.GOOS)
}

// SetUp needs Linux.
func SetUp() error { return ErrUnavailable }
