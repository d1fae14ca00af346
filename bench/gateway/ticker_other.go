//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

func newFineTicker(time.Duration) (*os.File, error) { return nil, errors.ErrUnsupported }
