//go:build !linux

package lab

import "syscall"

// Only Linux offers this. Elsewhere the lab's own components have their lifeline.
func dieWithParent(*syscall.SysProcAttr) {}
