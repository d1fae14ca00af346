//go:build !linux

package fleet

import "syscall"

const canFilter = false

func (filter) attach(syscall.RawConn) error { return nil }

func shareLocalPorts(_, _ string, _ syscall.RawConn) error { return nil }
