package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Rerun runs this program with the same arguments in a new namespace, and waits for it.
func Rerun(ctx context.Context) (exitCode int, err error) {
	return rerun(ctx, "user", nil, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	})
}

// RerunAsRoot is Rerun for a program that makes user namespaces of many users, which only
// real root can. Its mounts are private too. It inherits the files, from descriptor 3 on.
//
// If this process is killed, even with its whole group, the other gets SIGTERM and so can
// remove its files.
func RerunAsRoot(ctx context.Context, files ...*os.File) (exitCode int, err error) {
	exitCode, err = rerun(ctx, asRoot, files, &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		Setpgid:      true,
		Pdeathsig:    syscall.SIGTERM,
	})
	if errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("%w; real nodes need CAP_SYS_ADMIN and CAP_NET_ADMIN, as in a privileged container", err)
	}
	return exitCode, err
}

func rerun(ctx context.Context, how string, files []*os.File, attr *syscall.SysProcAttr) (exitCode int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), marker+"="+how)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // so that it cleans up
	cmd.ExtraFiles, cmd.SysProcAttr = files, attr
	// Pdeathsig goes by the thread that forked (golang/go#27505).
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	err = cmd.Wait()
	if state := cmd.ProcessState; state != nil && state.Exited() {
		return state.ExitCode(), nil
	}
	return 0, err
}

// SetUp brings up the loopback interface, with Fleets, Pods and Pool on it.
func SetUp() error {
	// An inherited variable must never lead to changes in the machine's own network.
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("$%s is set, but this is no new namespace: %s is up", marker, i.Name)
		}
	}
	isSetUp = true

	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP)
	// AppArmor can allow the namespace and then deny every right in it.
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, lo); err != nil {
		return fmt.Errorf("%w: bring up lo: %w", ErrUnavailable, err)
	}
	return errors.Join(addAlias(socket, "lo:fleets", Fleets), addAlias(socket, "lo:pods", Pods), addAlias(socket, "lo:pool", Pool))
}

// addAlias adds one address. On a loopback interface that makes its whole prefix local.
func addAlias(socket int, name string, prefix netip.Prefix) error {
	set := func(request uint, value []byte) error {
		alias, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		if err := alias.SetInet4Addr(value); err != nil {
			return err
		}
		return unix.IoctlIfreq(socket, request, alias)
	}
	err := errors.Join(set(unix.SIOCSIFADDR, prefix.Addr().Next().AsSlice()), set(unix.SIOCSIFNETMASK, net.CIDRMask(prefix.Bits(), 32)))
	if err != nil {
		return fmt.Errorf("put %s on lo: %w", prefix, err)
	}
	return nil
}
