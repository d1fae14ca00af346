// Package lab runs real Kubernetes control planes on one machine, for demos,
// tests and benchmarks.
//
// It links none of the servers. It starts the holdfast-lab binary again as each
// of them, so that its importers stay quick to build. Everything listens on
// loopback, and belongs to a [Lab]: the context given to a function that starts
// something bounds only the start.
package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/holdfast-k8s/holdfast/internal/lab/port"
	"github.com/holdfast-k8s/holdfast/internal/lab/relay"
)

// ErrClosed is returned for work given to a Lab after Close.
var ErrClosed = errors.New("the lab is closed")

// A Lab owns processes, goroutines and ports, and ends them all on Close.
// Its methods may be called concurrently.
type Lab struct {
	// Binaries, unless empty, is an absolute directory from which holdfast and its controller
	// manager run in place of the lab's own. Set it before anything is started.
	Binaries string

	binary string
	dir    string

	ctx    context.Context
	cancel context.CancelFunc
	wg     sync.WaitGroup

	mu       sync.Mutex
	cleanups []func()
}

// New returns an empty lab. binary is the path of holdfast-lab. dir is where
// keys, data and logs go; it is made private, and the caller removes it.
func New(binary, dir string) (*Lab, error) {
	// Servers run in directories of their own, so no path may be relative.
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	l := &Lab{binary: binary, dir: dir}
	if err := os.MkdirAll(l.LogDir(), 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l, nil
}

// Dir returns the work directory.
func (l *Lab) Dir() string { return l.dir }

// WriteFile writes a private file into the work directory and returns its path.
func (l *Lab) WriteFile(name string, data []byte) (string, error) {
	path := filepath.Join(l.dir, name)
	return path, os.WriteFile(path, data, 0o600)
}

// FreeAddr returns a loopback address that no other lab will take until Close.
func (l *Lab) FreeAddr() (netip.AddrPort, error) {
	r, err := port.Reserve()
	if err != nil {
		return netip.AddrPort{}, err
	}
	l.OnClose(r.Release)
	return r.Addr(), nil
}

// Relay starts a relay to target, a host:port, that lasts until Close.
func (l *Lab) Relay(target string) (*relay.Relay, error) {
	r, err := relay.New(target)
	if err != nil {
		return nil, fmt.Errorf("start a relay: %w", err)
	}
	l.OnClose(r.Close)
	return r, nil
}

// Context returns one that ends on Close.
func (l *Lab) Context() context.Context { return l.ctx }

// Go runs f in a goroutine. Close cancels f's context and waits for it.
func (l *Lab) Go(f func(ctx context.Context)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return ErrClosed
	}
	l.wg.Go(func() { f(l.ctx) })
	return nil
}

// OnClose has Close call f once all processes and goroutines have ended, in the
// order of deferred calls. On a closed lab it calls f at once.
func (l *Lab) OnClose(f func()) {
	l.mu.Lock()
	closed := l.ctx.Err() != nil
	if !closed {
		l.cleanups = append(l.cleanups, f)
	}
	l.mu.Unlock()
	if closed {
		f()
	}
}

// Close kills the lab's processes, and returns when nothing of it runs any more.
func (l *Lab) Close() {
	l.mu.Lock()
	l.cancel()
	cleanups := l.cleanups
	l.cleanups = nil
	l.mu.Unlock()

	l.wg.Wait()
	for _, f := range slices.Backward(cleanups) {
		f()
	}
}
