package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

const (
	lockFile = "holdfast-lab.lock"
	// maxSocketPath is macOS's limit. Linux allows four bytes more.
	maxSocketPath = 103
)

// A Dir is the directory of one running lab. That only its owner may enter it is
// what keeps others from the keys and the socket.
type Dir string

// Work returns the subdirectory with all that the lab writes.
func (d Dir) Work() string { return filepath.Join(string(d), "work") }

func (d Dir) socket() string { return filepath.Join(d.Work(), "control") }

// Claim makes the directory this process's until release is called or the process
// dies, clears what an earlier lab left, and listens for requests.
func (d Dir) Claim() (listener net.Listener, release func(), err error) {
	if len(d.socket()) > maxSocketPath {
		return nil, nil, fmt.Errorf("the path %s is too long to hold a socket; choose another with --dir", d)
	}
	lock, err := d.lock()
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if err != nil {
			lock.Close()
		}
	}()
	if err := os.RemoveAll(d.Work()); err != nil {
		return nil, nil, err
	}
	if err := os.Mkdir(d.Work(), 0o700); err != nil {
		return nil, nil, err
	}
	if listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: d.socket()}); err != nil {
		return nil, nil, err
	}
	return listener, func() {
		listener.Close()
		lock.Close()
	}, nil
}

func (d Dir) lock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	// The lock file also marks the directory as one in which it is safe to delete.
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	if len(entries) > 0 && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == lockFile }) {
		return nil, fmt.Errorf("%s holds files that are not a lab's; choose an empty directory with --dir", d)
	}
	if err := os.Chmod(string(d), 0o700); err != nil {
		return nil, err
	}

	lock, err := os.Create(filepath.Join(string(d), lockFile))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("a lab is already running in %s; stop it, or choose another directory with --dir", d)
		}
		return nil, fmt.Errorf("lock %s: %w", d, err)
	}
	return lock, nil
}

func (d Dir) dial(ctx context.Context) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", d.socket())
	// A lab that was killed leaves its socket, which then refuses.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, fmt.Errorf("no lab is running in %s; start one with `holdfast-lab up`", d)
	}
	return conn, err
}
