//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// switchRoot makes dir the root, with nothing of the real machine in it but a few devices.
func switchRoot(dir string) error {
	if err := mount(dir, dir, "", syscall.MS_BIND, ""); err != nil {
		return err
	}
	// A user namespace may mount proc and sysfs only while it sees the old ones.
	for _, fs := range []struct{ kind, path, options string }{
		{"proc", "proc", ""},
		{"sysfs", "sys", ""},
		{"cgroup2", "sys/fs/cgroup", ""},
		{"tmpfs", "run", "mode=755"},
		{"tmpfs", "tmp", ""},
		{"tmpfs", "dev", "mode=755"},
		{"tmpfs", "dev/shm", ""},
		{"devpts", "dev/pts", "ptmxmode=666"},
	} {
		path := filepath.Join(dir, fs.path)
		if err := errors.Join(os.MkdirAll(path, 0o755), mount(fs.kind, path, fs.kind, 0, fs.options)); err != nil {
			return err
		}
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		path := filepath.Join(dir, device)
		if err := errors.Join(os.WriteFile(path, nil, 0o666), mount(device, path, "", syscall.MS_BIND, "")); err != nil {
			return err
		}
	}
	if err := os.Chdir(dir); err != nil {
		return err
	}
	// This stacks the old root on the new one, from where it is then unmounted.
	if err := syscall.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := syscall.Unmount(".", syscall.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the old root: %w", err)
	}
	// The kubelet's mounts must reach into containers.
	return errors.Join(os.Chdir("/"), mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""), checkOverlay())
}

// checkOverlay fails here, with a clear message, what would otherwise fail in each pod.
func checkOverlay() error {
	const dir = "/tmp/overlay"
	defer os.RemoveAll(dir)
	if err := errors.Join(os.MkdirAll(dir+"/a", 0o700), os.MkdirAll(dir+"/b", 0o700)); err != nil {
		return err
	}
	if err := mount("overlay", dir, "overlay", 0, "lowerdir="+dir+"/a:"+dir+"/b"); err != nil {
		return fmt.Errorf("containers need overlayfs in a user namespace: use Linux 5.11 or later, and run `modprobe overlay`: %w", err)
	}
	return syscall.Unmount(dir, 0)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
