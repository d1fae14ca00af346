//go:build !linux

package machine

import (
	"errors"
	"syscall"
)

func namespaces() *syscall.SysProcAttr { return nil }

func networkNamespace() *syscall.SysProcAttr { return nil }

func mountTmpfs(string) error { return errors.ErrUnsupported }
